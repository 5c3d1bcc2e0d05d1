#include "stats/record.h"

#include <stdatomic.h>
#include <string.h>

#include "shunt.h"
#include "util/compiler.h"

const uint64_t size_limits[COUNTERS_SIZES] = {16 * KIB, 256 * KIB, MIB,
                                              16 * MIB, 256 * MIB, UINT64_MAX};

uint64_t add_counts(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

void add_to(uint64_t *sum, uint64_t count)
{
    *sum = add_counts(*sum, count);
}

uint64_t all_paths(const uint64_t bytes[COUNTERS_PATHS])
{
    uint64_t sum = 0;

    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        add_to(&sum, bytes[path]);
    return sum;
}

void byte_counts_add(struct byte_counts *sum, const struct byte_counts *bytes)
{
    for (unsigned path = 0; path < COUNTERS_PATHS; path++) {
        add_to(&sum->sent[path], bytes->sent[path]);
        add_to(&sum->received[path], bytes->received[path]);
    }
}

uint64_t tcp_bytes_of(const struct byte_counts *bytes)
{
    return add_counts(bytes->sent[SHUNT_PATH_TCP], bytes->received[SHUNT_PATH_TCP]);
}

uint64_t fast_bytes_of(const struct byte_counts *bytes)
{
    uint64_t sum = 0;

    for (unsigned path = SHUNT_PATH_SHM; path < COUNTERS_PATHS; path++)
        add_to(&sum, add_counts(bytes->sent[path], bytes->received[path]));
    return sum;
}

struct connection_record record_as_pair(const struct connection_record *record)
{
    struct connection_record pair = {.bytes = record->bytes,
                                     .connections = 1,
                                     .reason = record->reason,
                                     .tuple = record->tuple,
                                     .flags = record->flags | RECORD_PAIR};

    (pair.flags & RECORD_ACCEPTED ? &pair.tuple.remote : &pair.tuple.local)->port = 0;
    if (!pair.reason && fast_bytes_of(&pair.bytes) < tcp_bytes_of(&pair.bytes))
        pair.reason = REASON_UPGRADING;
    return pair;
}

int pair_compare(const struct connection_record *a, const struct connection_record *b)
{
    if (a->reason != b->reason)
        return a->reason < b->reason ? -1 : 1;
    return a->flags != b->flags ? a->flags - b->flags
                                : memcmp(&a->tuple, &b->tuple, sizeof a->tuple);
}

void pair_add(struct connection_record *sum, const struct connection_record *pair)
{
    byte_counts_add(&sum->bytes, &pair->bytes);
    add_to(&sum->connections, pair->connections);
}

static uint64_t reason_place(const struct connection_record *pair)
{
    return min_u64(pair->reason, COUNTERS_REASONS - 1);
}

static uint64_t bytes_of(const struct connection_record *pair)
{
    return add_counts(tcp_bytes_of(&pair->bytes), fast_bytes_of(&pair->bytes));
}

static unsigned size_place(const struct connection_record *pair)
{
    uint64_t bytes = bytes_of(pair);
    unsigned size = 0;

    while (size < COUNTERS_SIZES - 1 && bytes >= size_limits[size])
        size++;
    return size;
}

void header_add_pair(struct counters_header *header, const struct connection_record *pair)
{
    uint64_t reason = reason_place(pair);

    byte_counts_add(&header->closed_bytes, &pair->bytes);
    add_to(&header->closed_by_reason[reason], pair->connections);
    add_to(&header->closed_tcp_bytes[reason], tcp_bytes_of(&pair->bytes));
}

void header_add_size(struct counters_header *header, const struct connection_record *pair)
{
    struct size_count *count = &header->closed_by_size[size_place(pair)];

    add_to(&count->connections, 1);
    add_to(&count->bytes, bytes_of(pair));
}

void header_correct_reasons(struct counters_header *header)
{
    uint64_t *bytes = header->closed_tcp_bytes;

    /* An accelerated connection's first bytes went on TCP. */
    add_to(&bytes[REASON_UPGRADING], bytes[REASON_NONE]);
    bytes[REASON_NONE] = 0;
    for (unsigned reason = 0; reason < COUNTERS_REASONS; reason++) {
        int64_t correction = header->tcp_bytes_corrections[reason];

        if (correction < 0)
            bytes[reason] -= min_u64(bytes[reason], -(uint64_t)correction);
        else
            add_to(&bytes[reason], (uint64_t)correction);
        header->tcp_bytes_corrections[reason] = 0;
    }
}

static void take_step(struct closing *closing)
{
    atomic_thread_fence(memory_order_release);
    __atomic_store_n(&closing->steps, closing->steps + 1, __ATOMIC_RELAXED);
    atomic_thread_fence(memory_order_release);
}

void closing_begin(struct counters_header *header, const struct connection_record *record,
                   const struct connection_record *sum)
{
    struct closing *closing = &header->closing;
    struct connection_record pair = record_as_pair(record);

    closing->record = *record;
    closing->pair = sum ? *sum : (struct connection_record){.slot = NO_SLOT};
    closing->closed_bytes = header->closed_bytes;
    closing->closed_by_reason = header->closed_by_reason[reason_place(&pair)];
    closing->closed_tcp_bytes = header->closed_tcp_bytes[reason_place(&pair)];
    closing->closed_by_size = header->closed_by_size[size_place(&pair)];
    take_step(closing);
}

void closing_end(struct counters_header *header)
{
    take_step(&header->closing);
}

static bool is_under_way(const struct closing *closing)
{
    return closing->steps % 2;
}

void closing_undo_totals(struct counters_header *header)
{
    const struct closing *closing = &header->closing;
    struct connection_record pair = record_as_pair(&closing->record);

    if (!is_under_way(closing))
        return;
    header->closed_bytes = closing->closed_bytes;
    header->closed_by_reason[reason_place(&pair)] = closing->closed_by_reason;
    header->closed_tcp_bytes[reason_place(&pair)] = closing->closed_tcp_bytes;
    header->closed_by_size[size_place(&pair)] = closing->closed_by_size;
}

const struct connection_record *closing_saved_record(const struct closing *closing, uint32_t slot)
{
    if (!is_under_way(closing))
        return NULL;
    if (slot == closing->record.slot)
        return &closing->record;
    return slot == closing->pair.slot ? &closing->pair : NULL;
}
