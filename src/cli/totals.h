/* Open and closed connections summed, for one process or many. */
#pragma once

#include "cli/json.h"
#include "cli/snapshot.h"

struct totals {
    uint64_t processes;
    uint64_t connections;
    struct byte_counts bytes;
    uint64_t by_reason[COUNTERS_REASONS]; /* the last holds all that this version cannot name */
};

void totals_add(struct totals *totals, const struct snapshot *snapshot);
struct totals totals_of(const struct snapshot *snapshot);

/* Sent plus received. */
uint64_t totals_tcp_bytes(const struct totals *totals);
uint64_t totals_fast_bytes(const struct totals *totals);
double totals_fast_share(const struct totals *totals);

/* Fills `reasons` with those that kept connections on TCP, commonest first. Returns how many. */
size_t totals_rank_reasons(const struct totals *totals, unsigned reasons[COUNTERS_REASONS]);

/* Bytes by path, then connections by reason, each line after `prefix`. */
void totals_print(const struct totals *totals, FILE *out, const char *prefix);

/* Each adds members to the object that is open. */
void totals_json(const struct totals *totals, struct json *json);
void byte_counts_json(const struct byte_counts *bytes, struct json *json);
