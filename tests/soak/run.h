/* One run of one program: starts its processes, serves their requests, and watches for a hang. */
#pragma once

#include <signal.h>

#include "board.h"

struct process {
    pid_t pid; /* and its group. It is reaped last, so that neither number can be reused. */
    int fatal_signal;
    bool has_ended;
    uint64_t resume_at, switch_on_at;
};

struct run {
    const char *library; /* null for kernel TCP */
    int output;          /* what the processes print */
    struct process processes[PROCESSES_MAX];
};

struct measures {
    uint64_t bytes, bytes_on_tcp;
    ingredient_set used;
};

extern volatile sig_atomic_t is_interrupted;

/* Returns whether the program passed. If not, it reports the failure on standard output. */
bool run_program(uint64_t seed, const char *library, const char *pattern_path,
                 struct measures *measures);
