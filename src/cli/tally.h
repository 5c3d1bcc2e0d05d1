/* Gathers the counters of a whole process tree, through the directory in SHUNT_STATS_DIR. */
#pragma once

#include "cli/child.h"
#include "cli/totals.h"

struct tally {
    char *directory;
    char *shell; /* around a temporary directory; NULL for the user's own */
    int lock;    /* on `shell`, to show that it is in use */
    uint64_t since;
    struct totals totals;
};

/*
 * Points SHUNT_STATS_DIR at `own`, or if that is empty at a temporary directory. Says why when it
 * returns false.
 */
bool tally_begin(struct tally *tally, const char *own);

/* Waits for the child, meanwhile keeping a temporary directory from growing without end. */
void tally_wait(struct tally *tally, struct child *child);

/* Completes the totals, and removes a temporary directory. */
void tally_end(struct tally *tally);
