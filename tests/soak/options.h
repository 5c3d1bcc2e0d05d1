/* The runner's command line. */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include "ingredient.h"

struct host {
    pid_t resident; /* whose network and mounts to enter, or 0 */
    struct in_addr address;
};

struct options {
    const char *library, *command;
    const char *repeat; /* how a line that repeats a failure starts */
    struct host hosts[2];
    unsigned host_count;
    uint64_t first_seed, last_seed;
    unsigned seconds, jobs, patience;
    ingredient_set allowed;
    bool shows, is_verbose, keeps_going;
};

extern struct options options;

/* Exits if the words are wrong. */
void options_parse(int count, char **words);
