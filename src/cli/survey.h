/* Collects snapshots: of the processes that are running, or of those saved in a directory. */
#pragma once

#include "cli/snapshot.h"

struct survey {
    struct snapshot *processes; /* by pid, then age */
    size_t count;
    unsigned faults; /* counters that could not be read, each of which was reported */
    double taken;    /* monotonic_seconds() */
};

/* Finds only the processes that this user may inspect. */
struct survey survey_live(void);

/* It includes the branches: subdirectories that `shunt run` makes, each for one process tree. */
#define SURVEY_BRANCH_PREFIX "shunt-tree-"
struct survey survey_directory(const char *path);

/* Whether `name` is that of a counter file or a branch. */
bool survey_reads(const char *name);

/* Takes the counters of processes that have ended, and deletes their files. */
struct survey survey_reap_directory(const char *path);

void survey_measure_rates(struct survey *now, const struct survey *before);
void survey_free(struct survey *survey);
