/* Drives the library's own state machine through seeded schedules, or through all of a few. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"

enum { FAILURES_SHOWN = 20 };

static const char usage[] =
    "Usage: simulation FIRST-LAST   run these seeds\n"
    "       simulation SEED         replay one, with its trace\n"
    "       simulation shm|rdma|outage connected|upgraded A B FAULTS\n"
    "                               try every schedule in which the ends send A and B bytes\n";

static int run_seeds(const char *seeds)
{
    char *rest = NULL;
    uint64_t first = strtoull(seeds, &rest, 10);
    uint64_t last = first && *rest == '-' ? strtoull(rest + 1, &rest, 10) : first;
    uint64_t failures = 0;

    if (!first || *rest || last < first)
        return fputs(usage, stderr), 2;
    tracing = !strchr(seeds, '-');
    for (uint64_t seed = first; seed <= last; seed++)
        if (!schedule_run(seed) && ++failures <= FAILURES_SHOWN)
            printf("seed %" PRIu64 ": %s\n", seed, verdict);
    if (!tracing)
        coverage_print();
    printf("%" PRIu64 " schedules, %" PRIu64 " failed\n", last - first + 1, failures);
    return failures != 0;
}

static int run_all(char **arguments)
{
    struct scenario scenario = {.shares_memory = strcmp(arguments[0], "shm") == 0,
                                .network_fails = strcmp(arguments[0], "outage") == 0,
                                .upgraded = strcmp(arguments[1], "upgraded") == 0};
    unsigned *numbers[] = {&scenario.sent_by_a, &scenario.sent_by_b, &scenario.faults};
    uint64_t states = 0;

    if ((!scenario.shares_memory && !scenario.network_fails && strcmp(arguments[0], "rdma") != 0) ||
        (!scenario.upgraded && strcmp(arguments[1], "connected") != 0))
        return fputs(usage, stderr), 2;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const char *digit = arguments[i + 2];

        if (*digit < '0' || *digit > '9' || digit[1])
            return fputs(usage, stderr), 2;
        *numbers[i] = (unsigned)(*digit - '0');
    }

    bool passed = explore(&scenario, &states);
    if (passed)
        coverage_print();
    else
        puts(verdict);
    printf("%" PRIu64 " states, %d failed\n", states, !passed);
    return !passed;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return run_seeds(argv[1]);
    return argc == 6 ? run_all(argv + 1) : (fputs(usage, stderr), 2);
}
