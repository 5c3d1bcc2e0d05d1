/* What the command reads off a snapshot. */
#pragma once

#include "stats/snapshot.h"

const char *snapshot_fault_text(enum snapshot_fault fault);

/* Fills in the rates of `now`, from the same process's snapshot of `seconds` earlier. */
void snapshot_measure_rates(struct snapshot *now, const struct snapshot *before, double seconds);

struct process_counter {
    const char *name;
    const char *meaning;
    size_t offset; /* in the header */
};

/* Those of PROCESS_COUNTERS. It ends with an entry that has no name. */
extern const struct process_counter process_counters[];

uint64_t process_counter_value(const struct process_counter *counter,
                               const struct snapshot *process);
bool process_counter_only_grows(const struct process_counter *counter);
