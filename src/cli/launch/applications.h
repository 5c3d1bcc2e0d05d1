/* The applications that a command has submitted to a cluster, and the logs that they left there. */
#pragma once

#include "cli/counters/survey.h"

/* Of YARN, of Spark on Kubernetes, or of a standalone Spark master. */
bool is_application_id(const char *word);

/*
 * Adds their reports to `run`, where the cluster's own command is at hand. Returns whether `run`
 * then covers them all. `ids` ends with NULL, or is NULL. `command` is what submitted them.
 */
bool applications_fetch(char *const *ids, char *const *command, struct survey *run);

/* Adds to `commands` those that write their logs to `file`. */
void applications_add_commands(char *const *ids, char *const *command, const char *file,
                               char ***commands);
