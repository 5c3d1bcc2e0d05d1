#include "cli/report/summary.h"

#include <sys/param.h>

#include "cli/command.h"
#include "cli/counters/role.h"
#include "cli/report/hosts.h"
#include "shunt.h"

const struct grouping_names grouping_names[] = {
    {"host", "hosts"}, {"role", "roles"}, {"application", "applications"}};

/* The most telling reason that each end has given for the connections to one service. */
struct end_reasons {
    struct traffic_key key;
    uint32_t reasons[2];
    uint64_t bytes[2];
    UT_hash_handle hh;
};

static bool is_accepted(const struct connection_record *pair)
{
    return pair->flags & RECORD_ACCEPTED;
}

static struct traffic_key server_of(struct hosts *hosts, const struct snapshot *process,
                                    const struct connection_record *pair)
{
    const char *own = hosts_own(hosts, process);
    const char *other = hosts_other(hosts, process, pair);
    uint32_t port = ntohs(pair->tuple.local.port | pair->tuple.remote.port);

    return is_accepted(pair) ? (struct traffic_key){other, own, port, 0}
                             : (struct traffic_key){own, other, port, 0};
}

static bool points_to_other_end(unsigned reason)
{
    return reason == REASON_NO_PEER || reason == REASON_PEER || reason == REASON_SEARCHING ||
           reason == REASON_LINK_FAILED;
}

bool reason_is_obstacle(unsigned reason)
{
    return reason > REASON_UPGRADING && reason < REASON_COUNT && reason != REASON_ENDED &&
           reason != REASON_PEER_DIED && reason != REASON_ESTIMATE && !points_to_other_end(reason);
}

static void note_reason(struct end_reasons **all, struct traffic_key key,
                        const struct connection_record *pair)
{
    struct end_reasons *ends = NULL;
    bool side = is_accepted(pair);

    HASH_FIND(hh, *all, &key, sizeof key, ends);
    if (!ends) {
        ends = allocated(calloc(1, sizeof *ends));
        ends->key = key;
        HASH_ADD(hh, *all, key, sizeof key, ends);
    }
    if (tcp_bytes_of(&pair->bytes) >= ends->bytes[side]) {
        ends->reasons[side] = pair->reason;
        ends->bytes[side] = tcp_bytes_of(&pair->bytes);
    }
}

static void move_count(uint64_t *counts, unsigned from, unsigned to, uint64_t count)
{
    count = MIN(count, counts[from]);
    counts[from] -= count;
    counts[to] = add_counts(counts[to], count);
}

static void adopt_reason(struct end_reasons *all, struct traffic_key key,
                         struct counters_header *header, struct connection_record *pair)
{
    struct end_reasons *ends = NULL;

    HASH_FIND(hh, all, &key, sizeof key, ends);

    unsigned reason = ends ? ends->reasons[!is_accepted(pair)] : REASON_NONE;
    if (!reason)
        return;
    move_count(header->closed_by_reason, pair->reason, reason, pair->connections);
    move_count(header->closed_tcp_bytes, pair->reason, reason, tcp_bytes_of(&pair->bytes));
    pair->reason = reason;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares variables. */
#define FOR_EACH_PAIR(survey, process, pair)                                                       \
    for (struct snapshot *process = (survey)->processes;                                           \
         process < (survey)->processes + (survey)->count; process++)                               \
        for (struct connection_record *pair = process->pairs;                                      \
             pair < process->pairs + process->pair_count; pair++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void improve_reasons(struct hosts *hosts, struct survey *survey)
{
    struct end_reasons *all = NULL;

    FOR_EACH_PAIR(survey, process, pair)
        if (reason_is_obstacle(pair->reason))
            note_reason(&all, server_of(hosts, process, pair), pair);
    FOR_EACH_PAIR(survey, process, pair)
        if (points_to_other_end(pair->reason))
            adopt_reason(all, server_of(hosts, process, pair), &process->header, pair);
    FREE_HASH(all);
}

static void add_to_group(struct group **groups, const char *name, const struct snapshot *process)
{
    struct group *group = NULL;

    HASH_FIND_STR(*groups, name, group);
    if (!group) {
        group = allocated(calloc(1, sizeof *group));
        group->name = name;
        HASH_ADD_KEYPTR(hh, *groups, name, strlen(name), group);
    }
    totals_add(&group->totals, process);
}

static uint64_t bytes_of(const struct amounts *amounts)
{
    return add_counts(amounts->tcp_bytes, amounts->fast_bytes);
}

static void add_traffic(struct traffic **all, struct traffic_key key, bool side,
                        struct amounts more)
{
    struct traffic *traffic = NULL;

    if (!bytes_of(&more))
        return;
    HASH_FIND(hh, *all, &key, sizeof key, traffic);
    if (!traffic) {
        traffic = allocated(calloc(1, sizeof *traffic));
        traffic->key = key;
        HASH_ADD(hh, *all, key, sizeof key, traffic);
    }

    struct amounts *seen = traffic->seen_by;
    seen[side] = (struct amounts){add_counts(seen[side].connections, more.connections),
                                  add_counts(seen[side].tcp_bytes, more.tcp_bytes),
                                  add_counts(seen[side].fast_bytes, more.fast_bytes)};
    traffic->amounts = seen[bytes_of(&seen[1]) > bytes_of(&seen[0])];
}

static struct amounts one_way(const uint64_t bytes[COUNTERS_PATHS])
{
    return (struct amounts){0, bytes[SHUNT_PATH_TCP], all_paths(bytes) - bytes[SHUNT_PATH_TCP]};
}

static bool is_with_data_node(const struct snapshot *process, uint32_t port)
{
    return port == 9866 || port == 50010 || port == 1004 ||
           strcmp(role_of(&process->header), ROLE_DATA_NODE) == 0;
}

static void add_pair(struct summary *summary, const struct snapshot *process,
                     const struct connection_record *pair)
{
    const char *own = hosts_own(summary->hosts, process);
    const char *other = hosts_other(summary->hosts, process, pair);
    struct traffic_key service = server_of(summary->hosts, process, pair);

    add_traffic(&summary->flows, (struct traffic_key){own, other, 0, 0}, 0,
                one_way(pair->bytes.sent));
    add_traffic(&summary->flows, (struct traffic_key){other, own, 0, 0}, 1,
                one_way(pair->bytes.received));
    summary->has_unseen_callers |= is_accepted(pair) && !hosts_has_counters(other) &&
                                   strcmp(role_of(&process->header), ROLE_DRIVER) == 0;
    if (own == other && process->header.flags & COUNTERS_ESTIMATE &&
        is_with_data_node(process, service.port))
        add_to(&summary->local_hdfs_bytes, tcp_bytes_of(&pair->bytes));
    service.reason = pair->reason;
    /* The accepting end does not know the port of a short connection, so the ends would differ. */
    if (pair->reason == REASON_SHORT)
        service.port = 0;
    if (pair->reason)
        add_traffic(&summary->tcp_pairs, service, is_accepted(pair),
                    (struct amounts){pair->connections, tcp_bytes_of(&pair->bytes), 0});
}

static int most_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int larger_group_first(const struct group *a, const struct group *b)
{
    int order = most_first(totals_tcp_bytes(&a->totals), totals_tcp_bytes(&b->totals));

    return order ? order : strverscmp(a->name, b->name);
}

static int larger_traffic_first(const struct traffic *a, const struct traffic *b)
{
    return most_first(bytes_of(&a->amounts), bytes_of(&b->amounts));
}

struct summary summary_of(struct survey *survey)
{
    struct summary summary = {.hosts = hosts_of(survey), .uncut = survey->uncut};
    uint64_t in_job[2] = {0}; /* by whether they watched */

    for (size_t i = 0; i < survey->count; i++) {
        snapshot_close_all(&survey->processes[i]);
        header_correct_reasons(&survey->processes[i].header);
    }
    improve_reasons(summary.hosts, survey);
    for (size_t i = 0; i < survey->count; i++) {
        const struct snapshot *process = &survey->processes[i];
        const struct counters_header *header = &process->header;

        totals_add(&summary.totals, process);
        if (header->flags & COUNTERS_ESTIMATE)
            totals_add(&summary.watched, process);
        in_job[!!(header->flags & COUNTERS_ESTIMATE)] += is_part_of_job(header);
        summary.unfinished +=
            (header->flags & (COUNTERS_LOCKED | COUNTERS_ENDED)) == COUNTERS_LOCKED;
        add_to_group(&summary.groups[BY_HOST], hosts_own(summary.hosts, process), process);
        add_to_group(&summary.groups[BY_ROLE], role_of(header), process);
        if (header->application[0])
            add_to_group(&summary.groups[BY_APPLICATION], header->application, process);
    }
    summary.is_estimate = in_job[0] || in_job[1]
                              ? in_job[1] > in_job[0]
                              : summary.watched.processes && totals_bytes(&summary.watched) >=
                                                                 totals_bytes(&summary.totals) / 2;
    FOR_EACH_PAIR(survey, process, pair)
        add_pair(&summary, process, pair);
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++)
        HASH_SORT(summary.groups[grouping], larger_group_first);
    HASH_SORT(summary.flows, larger_traffic_first);
    HASH_SORT(summary.tcp_pairs, larger_traffic_first);
    return summary;
}

void summary_free(struct summary *summary)
{
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++)
        FREE_HASH(summary->groups[grouping]);
    FREE_HASH(summary->flows);
    FREE_HASH(summary->tcp_pairs);
    hosts_free(summary->hosts);
    free_words(summary->commands);
}
