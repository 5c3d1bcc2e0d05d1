/* Gives each run a process group and a watchdog, so that a crash or a hang is that run's alone. */
#pragma once

#include "runner/plan.h"

struct outcome {
    struct trace trace;
    char trouble[64];   /* a crash or a hang; "" if there was none */
    char output[12000]; /* the start of what it wrote to stdout and stderr */
    long duration_ms;
};

/*
 * Performs every run, `jobs` at a time. `outcomes` is zeroed shared memory with room for each.
 * `on_outcome`, if there is one, is told as each run ends.
 */
void supervise(const struct plan *plan, long jobs, struct outcome *outcomes,
               void (*on_outcome)(size_t index));
