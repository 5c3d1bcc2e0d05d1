/* Runs without and with Shunt, side by side. */
#pragma once

#include "cli/report/summary.h"

enum side { WITHOUT_SHUNT, WITH_SHUNT, SIDES };
enum measure { MEASURE_WALL, MEASURE_CPU, MEASURE_BYTES, MEASURES };
enum { RUNS_MAX = 1000 };

struct series {
    char role[COUNTERS_NAME_SIZE];
    bool is_seen[SIDES];
    double values[MEASURES][SIDES][RUNS_MAX];
    UT_hash_handle hh;
};

struct comparison {
    size_t runs[SIDES];
    struct series whole;
    struct series *roles;
    struct totals totals[SIDES];
    size_t accelerated_runs[SIDES];
    bool lacks_cpu;  /* in some report */
    char **commands; /* as in a summary */
};

extern const char *const side_names[SIDES];

/* Adds a run, whose processes are in `survey`. With NAN, the seconds are those of its reports. */
void comparison_add(struct comparison *comparison, enum side side, struct survey *survey,
                    double wall, double cpu);
void comparison_free(struct comparison *comparison);

/* How a side was not what it is called, or NULL. */
const char *comparison_fault(const struct comparison *comparison);

/* Whether the figures cover the job, and compare it on TCP with something else. */
bool comparison_has_verdict(const struct comparison *comparison);

/* The exit status, where nothing else is required. */
int comparison_status(const struct comparison *comparison);

void comparison_show(const struct comparison *comparison, struct page *page);
void comparison_print_json(const struct comparison *comparison);
