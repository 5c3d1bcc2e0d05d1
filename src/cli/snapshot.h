/* One process's counters at one moment. Parsing is a pure function of bytes that nobody trusts. */
#pragma once

#include <stddef.h>

#include "stats/counters_format.h"

struct connection {
    struct connection_record record; /* its paths and reason may be from a later version */
    uint32_t slot;
    double send_rate; /* bytes a second; NAN until two snapshots have been compared */
    double receive_rate;
};

struct snapshot {
    struct counters_header header;
    struct connection *connections; /* the open ones, by slot */
    size_t connection_count;
};

enum snapshot_fault {
    SNAPSHOT_OK,
    SNAPSHOT_UNFINISHED, /* its process had not yet written the header */
    SNAPSHOT_FOREIGN,
    SNAPSHOT_OTHER_VERSION,
    SNAPSHOT_DAMAGED,
    SNAPSHOT_TRUNCATED,
    SNAPSHOT_NO_MEMORY,
};

/* Only a snapshot that parsed needs to be freed. */
enum snapshot_fault snapshot_parse(struct snapshot *snapshot, const void *bytes, size_t size);
void snapshot_free(struct snapshot *snapshot);
const char *snapshot_fault_text(enum snapshot_fault fault);

/* Fills in the rates of `now`, from the same process's snapshot of `seconds` earlier. */
void snapshot_measure_rates(struct snapshot *now, const struct snapshot *before, double seconds);

/* Counts stick at UINT64_MAX rather than wrap. */
uint64_t add_counts(uint64_t a, uint64_t b);
uint64_t all_paths(const uint64_t bytes[COUNTERS_PATHS]);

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
