#include "cli/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The smallest that version 1 ever wrote. Fields appended since read as zero in such a file. */
enum { FIRST_RECORD_SIZE = 128 };

static enum snapshot_fault parse_header(struct counters_header *header, const void *bytes,
                                        size_t size)
{
    static const char unwritten[sizeof header->magic];

    memset(header, 0, sizeof *header);
    if (size > 0)
        memcpy(header, bytes, MIN(size, sizeof *header));
    header->program[sizeof header->program - 1] = '\0';
    if (memcmp(header->magic, unwritten, sizeof header->magic) == 0)
        return SNAPSHOT_UNFINISHED;
    if (memcmp(header->magic, COUNTERS_MAGIC, sizeof header->magic) != 0)
        return SNAPSHOT_FOREIGN;
    if (size < offsetof(struct counters_header, header_size))
        return SNAPSHOT_TRUNCATED;
    if (header->version != COUNTERS_VERSION)
        return SNAPSHOT_OTHER_VERSION;
    if (size < COUNTERS_HEADER_SIZE)
        return SNAPSHOT_TRUNCATED;
    if (header->header_size < COUNTERS_HEADER_SIZE || header->record_size < FIRST_RECORD_SIZE)
        return SNAPSHOT_DAMAGED;
    if (header->header_size + (uint64_t)header->slots * header->record_size > size)
        return SNAPSHOT_TRUNCATED;
    return SNAPSHOT_OK;
}

static const unsigned char *record_at(const struct counters_header *header, const void *bytes,
                                      uint32_t slot)
{
    return (const unsigned char *)bytes + header->header_size + (size_t)slot * header->record_size;
}

static bool is_open(const unsigned char *record)
{
    return record[offsetof(struct connection_record, open)] != 0;
}

enum snapshot_fault snapshot_parse(struct snapshot *snapshot, const void *bytes, size_t size)
{
    const struct counters_header *header = &snapshot->header;
    enum snapshot_fault fault = parse_header(&snapshot->header, bytes, size);
    size_t count = 0;

    if (fault != SNAPSHOT_OK)
        return fault;
    for (uint32_t slot = 0; slot < header->slots; slot++)
        count += is_open(record_at(header, bytes, slot));
    snapshot->connection_count = count;
    snapshot->connections = calloc(MAX(count, 1), sizeof *snapshot->connections);
    if (!snapshot->connections)
        return SNAPSHOT_NO_MEMORY;

    struct connection *connection = snapshot->connections;

    for (uint32_t slot = 0; slot < header->slots; slot++) {
        const unsigned char *record = record_at(header, bytes, slot);

        if (!is_open(record))
            continue;
        *connection = (struct connection){.slot = slot, .send_rate = NAN, .receive_rate = NAN};
        memcpy(&connection->record, record, MIN(header->record_size, sizeof connection->record));
        connection++;
    }
    return SNAPSHOT_OK;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->connections);
}

const char *snapshot_fault_text(enum snapshot_fault fault)
{
    static const char *const texts[] = {
        [SNAPSHOT_OK] = "it is sound",
        [SNAPSHOT_UNFINISHED] = "its header is not written yet",
        [SNAPSHOT_FOREIGN] = "it is not a counter file",
        [SNAPSHOT_OTHER_VERSION] = "it has a format version that this shunt does not know",
        [SNAPSHOT_DAMAGED] = "its header is damaged",
        [SNAPSHOT_TRUNCATED] = "it is truncated",
        [SNAPSHOT_NO_MEMORY] = "it does not fit in memory",
    };

    return texts[fault];
}

uint64_t add_counts(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

uint64_t all_paths(const uint64_t bytes[COUNTERS_PATHS])
{
    uint64_t sum = 0;

    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        sum = add_counts(sum, bytes[path]);
    return sum;
}

/* Slots are reused, so the same slot may hold another connection. */
static bool continues(const struct connection_record *now, const struct connection_record *before)
{
    static const struct tuple unknown;

    return (memcmp(&before->tuple, &now->tuple, sizeof unknown) == 0 ||
            memcmp(&before->tuple, &unknown, sizeof unknown) == 0) &&
           all_paths(before->bytes.sent) <= all_paths(now->bytes.sent) &&
           all_paths(before->bytes.received) <= all_paths(now->bytes.received);
}

void snapshot_measure_rates(struct snapshot *now, const struct snapshot *before, double seconds)
{
    const struct connection *old = before->connections;
    const struct connection *old_end = old + before->connection_count;

    for (size_t i = 0; i < now->connection_count; i++) {
        struct connection *connection = &now->connections[i];
        uint64_t sent = all_paths(connection->record.bytes.sent);
        uint64_t received = all_paths(connection->record.bytes.received);

        while (old < old_end && old->slot < connection->slot)
            old++;
        if (old < old_end && old->slot == connection->slot &&
            continues(&connection->record, &old->record)) {
            sent -= all_paths(old->record.bytes.sent);
            received -= all_paths(old->record.bytes.received);
        }
        connection->send_rate = (double)sent / seconds;
        connection->receive_rate = (double)received / seconds;
    }
}

const struct process_counter process_counters[] = {
#define X(name, meaning) {#name, meaning, offsetof(struct counters_header, name)},
    PROCESS_COUNTERS(X)
#undef X
        {0},
};

uint64_t process_counter_value(const struct process_counter *counter,
                               const struct snapshot *process)
{
    uint64_t value;

    memcpy(&value, (const char *)&process->header + counter->offset, sizeof value);
    return value;
}

bool process_counter_only_grows(const struct process_counter *counter)
{
    return counter->offset >= offsetof(struct counters_header, upgrades);
}
