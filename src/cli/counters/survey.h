/* Collects snapshots: of the processes that are running, or of those saved in a directory. */
#pragma once

#include "stats/snapshot.h"

struct survey {
    struct snapshot *processes; /* by pid, then age */
    size_t count;
    unsigned faults; /* counters that could not be read, each of which was reported */
    unsigned uncut;  /* daemons that count for their whole lives, for want of earlier reports */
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

/* `flags` are for open. If it returns false, it has reported any fault. */
bool survey_read_file(struct survey *survey, const char *path, int flags,
                      struct snapshot *snapshot);
void survey_report_fault(struct survey *survey, const char *path, int error);
void survey_keep(struct survey *survey, const struct snapshot *snapshot);

/* In nanoseconds: what the kernel's account of this command's children leaves out. */
uint64_t cpu_of_non_descendants(const struct survey *survey);

void survey_measure_rates(struct survey *now, const struct survey *before);
void survey_free(struct survey *survey);
