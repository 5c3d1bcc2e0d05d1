#include "stats/snapshot.h"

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
    header->program[COUNTERS_NAME_SIZE - 1] = header->host[COUNTERS_NAME_SIZE - 1] = '\0';
    header->role[COUNTERS_NAME_SIZE - 1] = header->application[COUNTERS_NAME_SIZE - 1] = '\0';
    header->release[sizeof header->release - 1] = '\0';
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

static struct connection_record record_at(const struct counters_header *header, const char *bytes,
                                          uint32_t slot)
{
    const struct connection_record *saved = closing_saved_record(&header->closing, slot);
    struct connection_record record = {0};

    if (saved)
        return *saved;
    memcpy(&record, bytes + header->header_size + (size_t)slot * header->record_size,
           MIN(header->record_size, sizeof record));
    return record;
}

enum snapshot_fault snapshot_parse(struct snapshot *snapshot, const void *bytes, size_t size)
{
    const struct counters_header *header = &snapshot->header;
    enum snapshot_fault fault = parse_header(&snapshot->header, bytes, size);
    size_t open = 0;
    size_t pairs = 0;

    if (fault != SNAPSHOT_OK)
        return fault;
    closing_undo_totals(&snapshot->header);
    for (uint32_t slot = 0; slot < header->slots; slot++) {
        struct connection_record record = record_at(header, bytes, slot);

        open += record.open != 0;
        pairs += record.open || record.flags & RECORD_PAIR;
    }
    snapshot->connection_count = snapshot->pair_count = 0;
    snapshot->is_report = false;
    snapshot->connections = calloc(open + 1, sizeof *snapshot->connections);
    snapshot->pairs = calloc(pairs + 1, sizeof *snapshot->pairs);
    if (!snapshot->connections || !snapshot->pairs) {
        snapshot_free(snapshot);
        return SNAPSHOT_NO_MEMORY;
    }
    for (uint32_t slot = 0; slot < header->slots; slot++) {
        struct connection_record record = record_at(header, bytes, slot);

        if (record.open)
            snapshot->connections[snapshot->connection_count++] =
                (struct open_connection){record, slot, NAN, NAN};
        else if (record.flags & RECORD_PAIR)
            snapshot->pairs[snapshot->pair_count++] = record;
    }
    return SNAPSHOT_OK;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->connections);
    free(snapshot->pairs);
}

static int in_order(const void *a, const void *b)
{
    return pair_compare(a, b);
}

void snapshot_close_all(struct snapshot *snapshot)
{
    struct connection_record *pairs = snapshot->pairs;
    size_t count = snapshot->pair_count;

    if (!snapshot->connection_count)
        return;
    for (size_t i = 0; i < snapshot->connection_count; i++, count++) {
        pairs[count] = record_as_pair(&snapshot->connections[i].record);
        header_add_pair(&snapshot->header, &pairs[count]);
        header_add_size(&snapshot->header, &pairs[count]);
    }
    snapshot->connection_count = snapshot->pair_count = 0;
    qsort(pairs, count, sizeof *pairs, in_order);
    for (size_t i = 0; i < count; i++) {
        if (i && pair_compare(&pairs[snapshot->pair_count - 1], &pairs[i]) == 0)
            pair_add(&pairs[snapshot->pair_count - 1], &pairs[i]);
        else
            pairs[snapshot->pair_count++] = pairs[i];
    }
}
