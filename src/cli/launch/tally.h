/* Gathers the counters of a whole process tree, through the directory in SHUNT_STATS_DIR. */
#pragma once

#include "cli/counters/survey.h"
#include "cli/counters/totals.h"
#include "cli/launch/child.h"
#include "cli/launch/stats_dir.h"

struct tally {
    char *branch; /* inside the user's own directory; NULL when the drop box is used */
    struct stats_dir box;
    struct totals totals;
    struct survey survey; /* if `keeps_processes` */

    /* Set these after tally_begin. */
    bool keeps_processes;
    bool discards; /* even the counters in `branch` */
};

/* Makes the user's own directory if it is missing. Says why when it returns false. */
bool tally_make_directory(const char *own);

/*
 * Points SHUNT_STATS_DIR and SHUNT_STATS_COPY at a directory that only this job writes to. The
 * counters end up in `own`, or if that is empty are deleted. Says why when it returns false.
 */
bool tally_begin(struct tally *tally, const char *own);

/* Waits for the child, meanwhile keeping a drop box from growing without end. */
void tally_wait(struct tally *tally, struct child *child);

/* Completes the totals, and clears up. */
void tally_end(struct tally *tally, const struct child *child);
