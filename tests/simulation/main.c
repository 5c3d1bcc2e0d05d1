/* Drives the library's own stream and backlog through seeded schedules. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "schedule.h"

enum { FAILURES_SHOWN = 20 };

static const char usage[] = "Usage: simulation FIRST-LAST   run these seeds\n"
                            "       simulation SEED         replay one, with its trace\n";

int main(int argc, char **argv)
{
    char *rest = NULL;
    uint64_t first = argc == 2 ? strtoull(argv[1], &rest, 10) : 0;
    bool replay = first && !*rest;
    uint64_t last = first && *rest == '-' ? strtoull(rest + 1, &rest, 10) : first;
    uint64_t failures = 0;

    if (!first || *rest || last < first) {
        fputs(usage, stderr);
        return 2;
    }
    for (uint64_t seed = first; seed <= last; seed++)
        if (!schedule_run(seed, replay) && ++failures <= FAILURES_SHOWN)
            printf("seed %" PRIu64 ": %s\n", seed, run.verdict);
    if (!replay)
        schedule_print_coverage();
    printf("%" PRIu64 " schedules, %" PRIu64 " failed\n", last - first + 1, failures);
    return failures != 0;
}
