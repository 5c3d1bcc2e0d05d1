/* Passes a command's standard error on, and notes the applications that it says it has submitted.
 */
#pragma once

#include <stddef.h>

enum { RELAY_OVERLAP = 64 };

struct relay {
    int source;
    int sink;
    char **applications;        /* their ids: see add_word */
    char recent[RELAY_OVERLAP]; /* a word that the last read has cut */
    size_t recent_size;
};

/* Returns the descriptor for the command. SIGIO says when to call relay_pass_on. */
int relay_open(struct relay *relay, int sink);
void relay_pass_on(struct relay *relay);

/* What outlives the command can go on writing. The applications stay. */
void relay_close(struct relay *relay);
