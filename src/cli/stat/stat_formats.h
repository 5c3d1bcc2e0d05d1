/* The forms in which `shunt stat` prints a survey. */
#pragma once

#include <stdio.h>

#include "cli/counters/survey.h"

void stat_print_table(const struct survey *survey, bool with_connections, FILE *out);
void stat_print_json(const struct survey *survey, bool with_connections, FILE *out);

/*
 * By process, and for all of them: a series for each connection would swamp a server. The host's
 * counters go on from those in `earlier`, an earlier output, which may be NULL.
 */
void stat_print_prometheus(const struct survey *survey, FILE *earlier, bool has_host_counters,
                           FILE *out);
