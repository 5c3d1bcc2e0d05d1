/*
 * The heir: this binary as a new program that inherits an end's socket. It reads what is unread,
 * checks it, and sends a reply. It exits with 0 if all of that worked.
 */
#pragma once

#include "rig/puppet.h"

enum { HEIR_REPLY_SIZE = 700 };

struct heir {
    char *argv[7];
    char **environment;
    char shell_command[4200];
    char numbers[4][24];
};

/* The command for an heir that will find the socket at `fd`. There is one heir at a time. */
const struct heir *heir_for(const struct end *end, int fd, bool preloaded);

/* Moves the end's positions past what the heir reads and sends. */
void heir_account(struct end *end);

/* Does the same without a new program, and returns the exit status. */
int heir_serve(const struct heir *heir);

int heir_main(int argc, char *const *argv);
