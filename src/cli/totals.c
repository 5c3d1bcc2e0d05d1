#include "cli/totals.h"

#include <inttypes.h>

#include "cli/command.h"
#include "cli/table.h"
#include "cli/text.h"
#include "shunt.h"
#include "stats/reason.h"

enum { REASON_UNKNOWN = COUNTERS_REASONS - 1 };

_Static_assert((int)REASON_COUNT <= (int)REASON_UNKNOWN, "unknown reasons need a place");

static void add_bytes(struct byte_counts *sum, const struct byte_counts *bytes)
{
    for (unsigned path = 0; path < COUNTERS_PATHS; path++) {
        sum->sent[path] = add_counts(sum->sent[path], bytes->sent[path]);
        sum->received[path] = add_counts(sum->received[path], bytes->received[path]);
    }
}

static void add_connections(struct totals *totals, unsigned reason, uint64_t count)
{
    uint64_t *tally = &totals->by_reason[reason < REASON_COUNT ? reason : REASON_UNKNOWN];

    *tally = add_counts(*tally, count);
    totals->connections = add_counts(totals->connections, count);
}

void totals_add(struct totals *totals, const struct snapshot *snapshot)
{
    totals->processes++;
    add_bytes(&totals->bytes, &snapshot->header.closed_bytes);
    for (unsigned reason = 0; reason < COUNTERS_REASONS; reason++)
        add_connections(totals, reason, snapshot->header.closed_by_reason[reason]);
    for (size_t i = 0; i < snapshot->connection_count; i++) {
        add_bytes(&totals->bytes, &snapshot->connections[i].record.bytes);
        add_connections(totals, snapshot->connections[i].record.reason, 1);
    }
}

struct totals totals_of(const struct snapshot *snapshot)
{
    struct totals totals = {0};

    totals_add(&totals, snapshot);
    return totals;
}

static uint64_t bytes_on(const struct totals *totals, unsigned path)
{
    return add_counts(totals->bytes.sent[path], totals->bytes.received[path]);
}

uint64_t totals_tcp_bytes(const struct totals *totals)
{
    return bytes_on(totals, SHUNT_PATH_TCP);
}

uint64_t totals_fast_bytes(const struct totals *totals)
{
    uint64_t sum = 0;

    for (unsigned path = SHUNT_PATH_SHM; path < COUNTERS_PATHS; path++)
        sum = add_counts(sum, bytes_on(totals, path));
    return sum;
}

double totals_fast_share(const struct totals *totals)
{
    double fast = (double)totals_fast_bytes(totals);

    return fast > 0 ? fast / (fast + (double)totals_tcp_bytes(totals)) : 0;
}

size_t totals_rank_reasons(const struct totals *totals, unsigned reasons[COUNTERS_REASONS])
{
    size_t count = 0;

    for (unsigned reason = REASON_NONE + 1; reason < COUNTERS_REASONS; reason++) {
        if (totals->by_reason[reason] == 0)
            continue;

        size_t place = count++;

        for (; place > 0 && totals->by_reason[reasons[place - 1]] < totals->by_reason[reason];
             place--)
            reasons[place] = reasons[place - 1];
        reasons[place] = reason;
    }
    return count;
}

static void print_paths(const struct totals *totals, FILE *out, const char *indent)
{
    struct table table = {.alignment = "lrr"};

    for (unsigned path = COUNTERS_PATHS; path-- > 0;) {
        if (bytes_on(totals, path) == 0)
            continue;
        table_cell(&table, "%s", shunt_path_name(path));
        table_cell(&table, "%s sent", size_text(totals->bytes.sent[path]).text);
        table_cell(&table, "%s received", size_text(totals->bytes.received[path]).text);
    }
    table_finish(&table, out, indent);
}

static void print_reasons(const struct totals *totals, FILE *out, const char *indent)
{
    struct table table = {.alignment = "rll"};
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);

    for (size_t i = 0; i < count; i++) {
        table_cell(&table, "%" PRIu64 " on TCP", totals->by_reason[reasons[i]]);
        table_cell(&table, "%s", reason_name(reasons[i]));
        table_cell(&table, "%s", reason_meaning(reasons[i]));
    }
    table_finish(&table, out, indent);
}

void totals_print(const struct totals *totals, FILE *out, const char *prefix)
{
    if (totals->connections == 0) {
        fprintf(out, "%s0 TCP connections were seen\n", prefix);
        return;
    }
    fprintf(out, "%s%s of the bytes were accelerated, over %" PRIu64 " %s in %" PRIu64 " %s\n",
            prefix, share_text(totals_fast_share(totals)).text, totals->connections,
            plural(totals->connections, "connection", "connections"), totals->processes,
            plural(totals->processes, "process", "processes"));

    char *indent = new_text("%s  ", prefix);

    print_paths(totals, out, indent);
    print_reasons(totals, out, indent);
    free(indent);
}

static void paths_json(const uint64_t bytes[COUNTERS_PATHS], const char *key, struct json *json)
{
    json_begin_object(json, key);
    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        json_count(json, shunt_path_name(path), bytes[path]);
    json_end_object(json);
}

void byte_counts_json(const struct byte_counts *bytes, struct json *json)
{
    paths_json(bytes->sent, "sent", json);
    paths_json(bytes->received, "received", json);
}

void totals_json(const struct totals *totals, struct json *json)
{
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);

    byte_counts_json(&totals->bytes, json);
    json_real(json, "accelerated_share", totals_fast_share(totals));
    json_count(json, "total_connections", totals->connections);
    json_count(json, "accelerated_connections", totals->by_reason[REASON_NONE]);
    json_begin_object(json, "reasons");
    for (size_t i = 0; i < count; i++)
        json_count(json, reason_name(reasons[i]), totals->by_reason[reasons[i]]);
    json_end_object(json);
}
