#include "cli/counters/figures.h"

#include <string.h>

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
    const struct open_connection *old = before->connections;
    const struct open_connection *old_end = old + before->connection_count;

    for (size_t i = 0; i < now->connection_count; i++) {
        struct open_connection *connection = &now->connections[i];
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
