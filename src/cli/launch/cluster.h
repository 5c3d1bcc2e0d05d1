/* A command that submits a job, whose executors inherit nothing from it and may run anywhere. */
#pragma once

#include "cli/counters/totals.h"

/* Spark's properties for the environment: of executors first, and then of drivers in the cluster.
 */
extern const char *const spark_prefixes[3];

/*
 * A copy of `command` that also gives its executors and tasks the variables in `names`, with the
 * values that they have here. `names` ends with NULL. Free it with free_words.
 */
char **cluster_pass_on(char *const *command, const char *const *names);

/* Whether an argument holds options that preload executors, where they cannot be added to. */
bool cluster_options_are_quoted(char *const *command);

/* What the command line shows of where the work is done. */
enum work cluster_work(char *const *command);

/* A new LD_PRELOAD with the libraries of `others`, which may be NULL, and then those of `ours`. */
char *preload_beside(const char *others, const char *ours);
