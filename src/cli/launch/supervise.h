/* Runs the user's command once, gathers the counters of all its processes, and ends as it did. */
#pragma once

#include "cli/launch/tally.h"

struct supervision {
    char **command;
    const char *output; /* for the summary; NULL: standard error */
    bool follows_job;   /* to a cluster: it keeps each process's counters, and notes applications */
    FILE *out;
    struct relay relay;
    struct tally tally;
    struct child child;
};

/* The user's own SHUNT_STATS_DIR, or "". */
const char *directory_to_keep(void);

/* The caller has filled in the first three. It exits if the command cannot be started. */
void supervise(struct supervision *job);

/* Whether the command could not be run at all, which has been said. */
bool supervision_never_started(const struct supervision *job);

/* Writes the members that every summary has, into an object that is open. */
void supervision_json(const struct supervision *job, const struct totals *totals,
                      struct json *json);

/* Closes the summary, and returns the exit status. */
int supervision_finish(struct supervision *job);
