/* Runs the user's command as if the caller had: it gets our signals, and we report its ending. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "cli/launch/relay.h"

struct child {
    pid_t pid;
    int status;          /* as from waitpid, once it has ended */
    int interruption;    /* the last signal that asked us to stop, or 0 */
    bool left_others;    /* descendants were still running when it ended */
    struct relay *relay; /* that child_wait serves, or NULL; set it after child_start */
};

/* From here on, signals wait for child_wait, so that none can skip the clean-up. */
void hold_signals(void);

/* Starts `argv` after hold_signals. `streams` replace its descriptors 0 to 2, unless NULL. */
bool child_start(struct child *child, char **argv, const int streams[3]);

/* Passes signals on for about `seconds`. True once the child has ended. */
bool child_wait(struct child *child, unsigned seconds);

__attribute__((noreturn)) void execute(char **argv);
__attribute__((noreturn)) void die_by_signal(int number);
