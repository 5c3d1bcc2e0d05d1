/*
 * How connections that have ended are summed, which the library and the command must do alike. A
 * *pair* is the sum of those with the same two addresses, service port, accepting end and reason.
 */
#pragma once

#include "stats/counters_format.h"
#include "stats/reason.h"

/* Each class of connections holds those below its limit, in bytes sent plus received. */
extern const uint64_t size_limits[COUNTERS_SIZES];

/* Counts stick at UINT64_MAX rather than wrap. */
uint64_t add_counts(uint64_t a, uint64_t b);
void add_to(uint64_t *sum, uint64_t count);
uint64_t all_paths(const uint64_t bytes[COUNTERS_PATHS]);
void byte_counts_add(struct byte_counts *sum, const struct byte_counts *bytes);

/* Sent plus received. */
uint64_t tcp_bytes_of(const struct byte_counts *bytes);
uint64_t fast_bytes_of(const struct byte_counts *bytes);

/* A connection that has ended, as a pair of its own. */
struct connection_record record_as_pair(const struct connection_record *record);

/* Orders pairs. Two that compare equal can be added. */
int pair_compare(const struct connection_record *a, const struct connection_record *b);
void pair_add(struct connection_record *sum, const struct connection_record *pair);

/* Both add to the totals of closed connections. The second takes a pair of one connection. */
void header_add_pair(struct counters_header *header, const struct connection_record *pair);
void header_add_size(struct counters_header *header, const struct connection_record *pair);

/* Once all connections are in those totals: gives each reason the bytes that went under it. */
void header_correct_reasons(struct counters_header *header);

/* The writer calls these around a close. `sum` is the pair that `record` is added to, or NULL. */
void closing_begin(struct counters_header *header, const struct connection_record *record,
                   const struct connection_record *sum);
void closing_end(struct counters_header *header);

/* With these a reader takes back a close that is half made. The second may return NULL. */
void closing_undo_totals(struct counters_header *header);
const struct connection_record *closing_saved_record(const struct closing *closing, uint32_t slot);
