#include "cli/report/forecast.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/output/table.h"
#include "cli/output/text.h"
#include "cli/report/network.h"

/* Shares of the CPU time in socket calls. Below the first, a gain would be lost in the noise. */
#define NOTICEABLE 0.05
#define WORTH_A_TRIAL 0.2

static double cpu_seconds(const struct totals *totals)
{
    const struct cpu_counts *cpu = &totals->cpu;

    return (double)MAX(cpu->in_all - MIN(cpu->in_all, cpu->metering), cpu->in_sockets) / 1e9;
}

double socket_share(const struct totals *totals)
{
    return totals->cpu.in_sockets ? (double)totals->cpu.in_sockets / 1e9 / cpu_seconds(totals) : 0;
}

static double eligible_share(const struct totals *totals)
{
    return totals_share(totals, totals->tcp_bytes[REASON_ESTIMATE]);
}

static uint64_t bytes_between_hosts(const struct totals *totals)
{
    return totals_bytes(totals) - MIN(totals_bytes(totals), totals->bytes_within_hosts);
}

static const char *advice(const struct summary *summary, enum fullness network)
{
    const struct totals *totals = &summary->watched;
    double between_hosts = totals_share(totals, bytes_between_hosts(totals));

    if (network == NETWORK_FULL && between_hosts >= 0.1)
        return "A faster network would help, whether or not it has RDMA.";
    if (socket_share(totals) < NOTICEABLE)
        return network == NETWORK_UNKNOWN
                   ? "RDMA is not worth buying for this job, unless its network is full."
                   : "RDMA is not worth buying for this job.";
    if (totals_share(totals, summary->local_hdfs_bytes) > 0.5)
        return "Most go to or from their own host's DataNode, so turn on HDFS's short-circuit "
               "reads, which save more than Shunt can.";
    if (eligible_share(totals) < 0.5)
        return "But most of its bytes would stay on TCP, so expect little of that.";
    if (socket_share(totals) < WORTH_A_TRIAL)
        return "Expect a small gain at best.";
    return socket_share(totals) * between_hosts < NOTICEABLE
               ? "Shunt is worth a trial, and needs no RDMA for it: the traffic stays within hosts."
               : "RDMA is worth a trial.";
}

char *forecast_verdict(const struct summary *summary)
{
    const struct totals *totals = &summary->watched;
    char *on_network = NULL;

    if (!totals->connections && !totals_bytes(totals))
        return new_text("No TCP connection was seen, so Shunt has nothing to accelerate.");

    enum fullness network = network_judge(summary, &on_network);
    char *verdict = new_text(
        "Socket calls take %s of the job's CPU time, which is the most that Shunt could save, and "
        "%s of the bytes go between hosts. %s%s%s",
        share_text(socket_share(totals)).text,
        share_text(totals_share(totals, bytes_between_hosts(totals))).text,
        advice(summary, network), on_network ? " " : "", on_network ? on_network : "");
    free(on_network);
    return verdict;
}

static struct short_text size_class_text(unsigned size)
{
    struct short_text text;
    bool is_last = size == COUNTERS_SIZES - 1;

    snprintf(text.text, sizeof text.text, "%s %.16s", is_last ? "from" : "under",
             size_text(size_limits[size - is_last]).text);
    return text;
}

static void share_row(struct table *table, const struct totals *totals, const char *name,
                      uint64_t bytes)
{
    table_cell(table, "%s", name);
    table_cell(table, "%s", size_text(bytes).text);
    table_cell(table, "%s", share_text(totals_share(totals, bytes)).text);
    table_bar(table, (struct bar){.fast = bytes});
}

static void show_bytes(const struct totals *totals, struct page *page)
{
    struct table places = {.alignment = "lrr"};
    struct table sizes = {.alignment = "lrrr"};

    table_titles(&places, "TRAFFIC,BYTES,SHARE");
    share_row(&places, totals, "within a host", totals->bytes_within_hosts);
    share_row(&places, totals, "between hosts", bytes_between_hosts(totals));
    share_row(&places, totals, "would qualify", totals->tcp_bytes[REASON_ESTIMATE]);
    page_table(page, "Where the bytes go", &places, 0);
    table_titles(&sizes, "CONNECTIONS,BYTES,SHARE,NUMBER");
    for (unsigned size = 0; size < COUNTERS_SIZES; size++) {
        if (!totals->by_size[size].connections)
            continue;
        share_row(&sizes, totals, size_class_text(size).text, totals->by_size[size].bytes);
        table_cell(&sizes, "%" PRIu64, totals->by_size[size].connections);
    }
    page_table(page, "By the size of their connection", &sizes, 0);
}

void forecast_show(const struct summary *summary, struct page *page)
{
    const struct totals *totals = &summary->watched;

    page_say(page, STYLE_PLAIN,
             new_text("Socket calls took %.2f s of %.2f s of CPU time, in %" PRIu64
                      " %s with connections.",
                      (double)totals->cpu.in_sockets / 1e9, cpu_seconds(totals), totals->processes,
                      plural(totals->processes, "process", "processes")));
    network_show(summary, page);
    show_bytes(totals, page);
}

void forecast_json(const struct summary *summary, struct json *json)
{
    const struct totals *totals = &summary->watched;

    json_real(json, "cpu_saving_at_most", socket_share(totals));
    json_real(json, "cpu_seconds", cpu_seconds(totals));
    json_real(json, "socket_cpu_seconds", (double)totals->cpu.in_sockets / 1e9);
    json_real(json, "eligible_share", eligible_share(totals));
    json_count(json, "same_host_bytes", totals->bytes_within_hosts);
    json_count(json, "other_host_bytes", bytes_between_hosts(totals));
    json_begin_array(json, "sizes");
    for (unsigned size = 0; size < COUNTERS_SIZES; size++) {
        json_begin_object(json, NULL);
        json_count(json, "from", size ? size_limits[size - 1] : 0);
        json_count(json, "connections", totals->by_size[size].connections);
        json_count(json, "bytes", totals->by_size[size].bytes);
        json_end_object(json);
    }
    json_end_array(json);
    network_json(summary, json);
    json_new_text(json, "verdict",
                  totals_miss_executors(&summary->totals) ? summary_verdict(summary)
                                                          : forecast_verdict(summary));
}
