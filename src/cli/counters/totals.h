/* Open and closed connections summed, for one process or many. */
#pragma once

#include "cli/output/json.h"
#include "stats/snapshot.h"

/* Where a job's work was done, as far as its command has shown. */
enum work { WORK_UNKNOWN, WORK_LOCAL, WORK_IN_EXECUTORS, WORK_UNSEEN };

/* Signs of whether a job has processes that were not counted. */
struct coverage {
    uint64_t drivers;
    uint64_t executors;
    uint64_t accepted; /* connections that carried bytes, like the next two */
    uint64_t dialled;
    uint64_t accepted_without_peer;
    enum work work;
};

struct totals {
    uint64_t processes;
    uint64_t connections;
    struct byte_counts bytes;
    uint64_t by_reason[COUNTERS_REASONS]; /* the last holds all that this version cannot name */
    uint64_t tcp_bytes[COUNTERS_REASONS];
    struct size_count by_size[COUNTERS_SIZES];
    uint64_t bytes_within_hosts;
    uint64_t estimates; /* processes that only watched */
    struct cpu_counts cpu;
    struct lifetime lifetime; /* from the first beginning to the last note */
    struct network_counts network;
    uint64_t faults[FAULTS];
    struct coverage coverage;
};

void totals_add(struct totals *totals, const struct snapshot *snapshot);
struct totals totals_of(const struct snapshot *snapshot);

double totals_cpu_seconds(const struct totals *totals);
double totals_wall_seconds(const struct totals *totals);

/* Whether a job had executors that were not counted, so that these say little of it. */
bool totals_miss_executors(const struct totals *totals);

/* A sentence on what they leave out, and one on their faults. Either may be NULL. */
const char *totals_unseen(const struct totals *totals);
char *totals_faults_text(const struct totals *totals);

/* Sent plus received. */
uint64_t totals_tcp_bytes(const struct totals *totals);
uint64_t totals_fast_bytes(const struct totals *totals);
uint64_t totals_bytes(const struct totals *totals);

/* From 0 to 1. */
double totals_share(const struct totals *totals, uint64_t bytes);
double totals_fast_share(const struct totals *totals);

/* Fills `reasons` with those that kept bytes on TCP, the most first. Returns how many. */
size_t totals_rank_reasons(const struct totals *totals, unsigned reasons[COUNTERS_REASONS]);

const char *totals_meaning(const struct totals *totals, unsigned reason);

/* The share, then the bytes by path, and the reasons. Each line follows `prefix`. */
void totals_print(const struct totals *totals, FILE *out, const char *prefix);

/* Each adds members to the object that is open. */
void totals_json(const struct totals *totals, struct json *json);
void byte_counts_json(const struct byte_counts *bytes, struct json *json);
