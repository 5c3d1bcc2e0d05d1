#include "cli/counters/totals.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/counters/period.h"
#include "cli/counters/role.h"
#include "cli/output/table.h"
#include "cli/output/text.h"
#include "shunt.h"

enum { REASON_UNKNOWN = COUNTERS_REASONS - 1 };

_Static_assert((int)REASON_PENDING < (int)REASON_UNKNOWN, "unknown reasons need a place");

static void add_reason(struct totals *totals, unsigned reason, uint64_t connections,
                       uint64_t tcp_bytes)
{
    reason = reason < REASON_COUNT ? reason : REASON_UNKNOWN;
    add_to(&totals->connections, connections);
    add_to(&totals->by_reason[reason], connections);
    add_to(&totals->tcp_bytes[reason], tcp_bytes);
}

static void note_ends(struct totals *totals, const struct connection_record *pair)
{
    struct coverage *coverage = &totals->coverage;
    uint64_t bytes = add_counts(tcp_bytes_of(&pair->bytes), fast_bytes_of(&pair->bytes));
    bool accepted = pair->flags & RECORD_ACCEPTED;

    if (tuple_is_within_host(&pair->tuple))
        add_to(&totals->bytes_within_hosts, bytes);
    if (bytes)
        add_to(accepted ? &coverage->accepted : &coverage->dialled, pair->connections);
    /* A quiet connection, as an executor's to its driver is, never gets past searching. */
    if (accepted && (pair->reason == REASON_NO_PEER || pair->reason == REASON_SEARCHING))
        add_to(&coverage->accepted_without_peer, pair->connections);
}

/* A host's processes all see the same rates. */
static void add_network(struct network_counts *sum, const struct network_counts *more)
{
    if (more->peak_megabits > sum->peak_megabits) {
        sum->peak_megabits = more->peak_megabits;
        sum->link_megabits = more->link_megabits;
    }
    add_to(&sum->kibibytes, more->kibibytes);
    add_to(&sum->kibibyte_megabits, more->kibibyte_megabits);
    add_to(&sum->segments, more->segments);
    add_to(&sum->retransmissions, more->retransmissions);
    add_to(&sum->sending_ms, more->sending_ms);
    add_to(&sum->limited_ms, more->limited_ms);
}

static void add_process(struct totals *totals, const struct counters_header *header)
{
    totals->processes++;
    totals->estimates += !!(header->flags & COUNTERS_ESTIMATE);
    totals->coverage.drivers += strcmp(role_of(header), ROLE_DRIVER) == 0;
    totals->coverage.executors += strcmp(role_of(header), ROLE_EXECUTOR) == 0;
    add_to(&totals->cpu.in_all, header->cpu.in_all);
    add_to(&totals->cpu.in_sockets, header->cpu.in_sockets);
    add_to(&totals->cpu.metering, header->cpu.metering);
    lifetime_extend(&totals->lifetime, &header->lifetime);
    add_network(&totals->network, &header->network);
    for (enum fault fault = 0; fault < FAULTS; fault++)
        add_to(&totals->faults[fault], FAULTS_OF(header)[fault]);
}

void totals_add(struct totals *totals, const struct snapshot *snapshot)
{
    struct counters_header header = snapshot->header;

    add_process(totals, &header);
    for (size_t i = 0; i < snapshot->pair_count; i++)
        note_ends(totals, &snapshot->pairs[i]);
    for (size_t i = 0; i < snapshot->connection_count; i++) {
        struct connection_record open = record_as_pair(&snapshot->connections[i].record);

        open.reason = snapshot->connections[i].record.reason;
        note_ends(totals, &open);
        header_add_pair(&header, &open);
        header_add_size(&header, &open);
    }
    header_correct_reasons(&header);
    byte_counts_add(&totals->bytes, &header.closed_bytes);
    for (unsigned reason = 0; reason < COUNTERS_REASONS; reason++)
        add_reason(totals, reason, header.closed_by_reason[reason],
                   header.closed_tcp_bytes[reason]);
    for (unsigned size = 0; size < COUNTERS_SIZES; size++) {
        add_to(&totals->by_size[size].connections, header.closed_by_size[size].connections);
        add_to(&totals->by_size[size].bytes, header.closed_by_size[size].bytes);
    }
}

struct totals totals_of(const struct snapshot *snapshot)
{
    struct totals totals = {0};

    totals_add(&totals, snapshot);
    return totals;
}

double totals_cpu_seconds(const struct totals *totals)
{
    return (double)totals->cpu.in_all / 1e9;
}

double totals_wall_seconds(const struct totals *totals)
{
    return (double)(totals->lifetime.noted - totals->lifetime.began) / 1e9;
}

static bool has_unseen_ends(const struct totals *totals)
{
    return totals->coverage.accepted != totals->coverage.dialled;
}

bool totals_miss_executors(const struct totals *totals)
{
    const struct coverage *coverage = &totals->coverage;

    if (coverage->work == WORK_UNSEEN || coverage->work == WORK_LOCAL || coverage->executors)
        return coverage->work == WORK_UNSEEN;
    return coverage->drivers ? has_unseen_ends(totals) : coverage->work == WORK_IN_EXECUTORS;
}

const char *totals_unseen(const struct totals *totals)
{
    if (totals_miss_executors(totals))
        return totals->coverage.executors
                   ? "Some executors were not counted, since they ran on other hosts."
                   : "No executor was counted. They ran on other hosts, or lack Shunt.";
    return has_unseen_ends(totals)
               ? "Some connections lead to processes that were not counted, such as a server's. "
                 "What those exchanged with others is left out."
               : NULL;
}

char *totals_faults_text(const struct totals *totals)
{
    const uint64_t *faults = totals->faults;

    if (!memcmp(faults, (uint64_t[FAULTS]){0}, sizeof totals->faults))
        return NULL;
    return new_text("RDMA had faults. Link failures: %" PRIu64 ", failovers: %" PRIu64
                    ", failed probes: %" PRIu64 ", stalls: %" PRIu64 ".",
                    faults[FAULT_link_failures], faults[FAULT_failovers],
                    faults[FAULT_failed_probes], faults[FAULT_stalls]);
}

uint64_t totals_tcp_bytes(const struct totals *totals)
{
    return tcp_bytes_of(&totals->bytes);
}

uint64_t totals_fast_bytes(const struct totals *totals)
{
    return fast_bytes_of(&totals->bytes);
}

uint64_t totals_bytes(const struct totals *totals)
{
    return add_counts(totals_tcp_bytes(totals), totals_fast_bytes(totals));
}

double totals_share(const struct totals *totals, uint64_t bytes)
{
    return bytes ? (double)bytes / (double)MAX(totals_bytes(totals), bytes) : 0;
}

double totals_fast_share(const struct totals *totals)
{
    return totals_share(totals, totals_fast_bytes(totals));
}

/* The counters of release 0.1 have only the connections to go by. */
static bool ranks_below(const struct totals *totals, unsigned reason, unsigned other)
{
    return totals->tcp_bytes[reason] != totals->tcp_bytes[other]
               ? totals->tcp_bytes[reason] < totals->tcp_bytes[other]
               : totals->by_reason[reason] < totals->by_reason[other];
}

size_t totals_rank_reasons(const struct totals *totals, unsigned reasons[COUNTERS_REASONS])
{
    size_t count = 0;

    for (unsigned reason = REASON_NONE + 1; reason < COUNTERS_REASONS; reason++) {
        if (!totals->by_reason[reason] && !totals->tcp_bytes[reason])
            continue;

        size_t place = count++;

        for (; place > 0 && ranks_below(totals, reasons[place - 1], reason); place--)
            reasons[place] = reasons[place - 1];
        reasons[place] = reason;
    }
    return count;
}

const char *totals_meaning(const struct totals *totals, unsigned reason)
{
    return reason == REASON_UPGRADING && !totals->by_reason[reason]
               ? "The first bytes of the accelerated connections"
               : reason_meaning(reason);
}

static void print_reasons(const struct totals *totals, FILE *out, const char *prefix)
{
    struct table table = {.alignment = "rrll"};
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);

    for (size_t i = 0; i < count; i++) {
        uint64_t connections = totals->by_reason[reasons[i]];

        table_cell(&table, "%s", size_text(totals->tcp_bytes[reasons[i]]).text);
        table_cell(&table, "%.0" PRIu64 "%s", connections, connections ? " on TCP" : "");
        table_cell(&table, "%s", reason_name(reasons[i]));
        table_cell(&table, "%s", totals_meaning(totals, reasons[i]));
    }
    table_finish(&table, out, prefix);
}

static void print_details(const struct totals *totals, FILE *out, const char *prefix)
{
    struct table table = {.alignment = "lrr"};

    for (unsigned path = COUNTERS_PATHS; path-- > 0;) {
        if (!totals->bytes.sent[path] && !totals->bytes.received[path])
            continue;
        table_cell(&table, "%s", shunt_path_name(path));
        table_cell(&table, "%s sent", size_text(totals->bytes.sent[path]).text);
        table_cell(&table, "%s received", size_text(totals->bytes.received[path]).text);
    }
    table_finish(&table, out, prefix);
    print_reasons(totals, out, prefix);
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

    print_details(totals, out, indent);
    free(indent);

    char *faults = totals_faults_text(totals);
    if (faults)
        fprintf(out, "%s%s\n", prefix, faults);
    free(faults);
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
        if (totals->by_reason[reasons[i]])
            json_count(json, reason_name(reasons[i]), totals->by_reason[reasons[i]]);
    json_end_object(json);
    json_begin_object(json, "tcp_bytes_by_reason");
    for (size_t i = 0; i < count; i++)
        json_count(json, reason_name(reasons[i]), totals->tcp_bytes[reasons[i]]);
    json_end_object(json);
    json_begin_object(json, "faults");
#define X(name, meaning) json_count(json, #name, totals->faults[FAULT_##name]);
    FAULT_COUNTERS(X)
#undef X
    json_end_object(json);
}
