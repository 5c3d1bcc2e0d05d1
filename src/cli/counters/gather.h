/* Reads the counters and the logs that processes have left. */
#pragma once

#include <stdio.h>

#include "cli/counters/survey.h"

/*
 * Both give a job's processes once, and every report of any other, side by side and in order. Pass
 * that to survey_add_period. `paths` ends with NULL.
 */
struct survey gather(char *const *paths);
struct survey gather_log(FILE *log, const char *name);
