/* Runs one connection from its first byte to its end, in an order that a seed decides. */
#pragma once

#include "run.h"

/* False if a promise was broken, which `run.verdict` then describes. */
bool schedule_run(uint64_t seed, bool tracing);

/* How many of the schedules so far met each fault and each stage of the protocol. */
void schedule_print_coverage(void);
