/* One process's counters at one moment. Parsing is a pure function of bytes that nobody trusts. */
#pragma once

#include <stddef.h>

#include "stats/record.h"

struct open_connection {
    struct connection_record record; /* its paths and reason may be from a later version */
    uint32_t slot;
    double send_rate; /* bytes a second; NAN until two snapshots have been compared */
    double receive_rate;
};

struct snapshot {
    struct counters_header header;
    struct open_connection *connections; /* by slot */
    size_t connection_count;
    struct connection_record *pairs; /* some or all of what the header sums as closed */
    size_t pair_count;
    bool is_locked; /* its file was, for whoever has read that */
    bool is_report; /* from a log, which may hold earlier ones too */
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

/* Counts the open connections as if they ended now. */
void snapshot_close_all(struct snapshot *snapshot);
