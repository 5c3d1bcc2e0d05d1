#include <inttypes.h>
#include <pwd.h>

#include "cli/command.h"
#include "cli/counters/figures.h"
#include "cli/counters/role.h"
#include "cli/counters/totals.h"
#include "cli/output/text.h"
#include "cli/stat/host_counters.h"
#include "cli/stat/stat_formats.h"
#include "shunt.h"
#include "stats/reason.h"

/* One metric, whose samples the format requires to be together. */
struct metric {
    FILE *out;
    bool only_grows;
    char name[64];
};

static struct metric begin_metric(FILE *out, const char *name, bool only_grows, const char *help)
{
    struct metric metric = {.out = out, .only_grows = only_grows};

    snprintf(metric.name, sizeof metric.name, "shunt_%s%s", name, only_grows ? "_total" : "");
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric.name, help, metric.name,
            only_grows ? "counter" : "gauge");
    return metric;
}

static void print_label(FILE *out, const char *name, const char *value)
{
    char *text = printable(value);

    fprintf(out, ",%s=\"", name);
    for (const char *c = text; *c; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', out);
        fputc(*c, out);
    }
    fputc('"', out);
    free(text);
}

static const char *user_name(uid_t uid)
{
    static char name[64];
    static uid_t named = (uid_t)-1;

    if (uid != named) {
        const struct passwd *user = getpwuid(uid);

        if (user)
            snprintf(name, sizeof name, "%s", user->pw_name);
        else
            snprintf(name, sizeof name, "%u", uid);
        named = uid;
    }
    return name;
}

/* `started` tells apart the processes of a directory that had the same pid. */
static void print_sample(const struct metric *metric, const struct snapshot *process,
                         const char *label, const char *label_value, uint64_t value)
{
    const struct counters_header *header = &process->header;
    const char *name = metric->name + strlen("shunt_");
    char *series = NULL;
    FILE *text = allocated(open_memstream(&series, &(size_t){0}));

    fprintf(text, "%s{pid=\"%u\",started=\"%" PRIu64 "\"", metric->name, header->pid,
            header->started);
    print_label(text, "program", header->program);
    print_label(text, "role", role_of(header));
    print_label(text, "user", user_name(header->uid));
    print_label(text, "application", header->application);
    print_label(text, "release", header->release);
    if (label)
        print_label(text, label, label_value);
    fputc('}', text);
    fclose(text);
    fprintf(metric->out, "%s %" PRIu64 "\n", series, value);
    if (!metric->only_grows)
        free(series);
    else if (label)
        host_counters_add(new_text(HOST_PREFIX "%s{%s=\"%s\"}", name, label, label_value), series,
                          value);
    else
        host_counters_add(new_text(HOST_PREFIX "%s", name), series, value);
}

/* A counter must never fall, so what a replay has moved to TCP stays on its first path too. */
static void print_bytes(const struct survey *survey, bool sent, FILE *out)
{
    struct metric metric = begin_metric(out, sent ? "sent_bytes" : "received_bytes", true,
                                        "The program's bytes, on each path that carried them");

    for (size_t i = 0; i < survey->count; i++) {
        struct byte_counts bytes = totals_of(&survey->processes[i]).bytes;

        byte_counts_add(&bytes, &survey->processes[i].header.replayed);
        for (unsigned path = 0; path < COUNTERS_PATHS; path++)
            print_sample(&metric, &survey->processes[i], "path", shunt_path_name(path),
                         sent ? bytes.sent[path] : bytes.received[path]);
    }
}

/* Under the other reasons, an open connection's bytes may yet move. */
static void print_troubled_bytes(const struct survey *survey, FILE *out)
{
    struct metric metric = begin_metric(out, "troubled_bytes", true,
                                        "Bytes on TCP while trouble lasted, by its reason");

    for (size_t i = 0; i < survey->count; i++) {
        struct totals totals = totals_of(&survey->processes[i]);

        for (unsigned reason = 0; reason < REASON_COUNT; reason++)
            if (reason_is_trouble(reason) && totals.tcp_bytes[reason])
                print_sample(&metric, &survey->processes[i], "reason", reason_name(reason),
                             totals.tcp_bytes[reason]);
    }
}

static void print_connections(const struct survey *survey, bool open, FILE *out)
{
    struct metric metric =
        begin_metric(out, open ? "open_connections" : "closed_connections", !open,
                     "Connections, by the reason for TCP; none is accelerated");

    for (size_t i = 0; i < survey->count; i++) {
        struct snapshot closed_part = survey->processes[i];

        closed_part.connection_count = 0;

        struct totals closed = totals_of(&closed_part);
        struct totals all = totals_of(&survey->processes[i]);

        for (unsigned reason = 0; reason < COUNTERS_REASONS; reason++) {
            uint64_t count = closed.by_reason[reason];

            if (open)
                count = all.by_reason[reason] - count;
            if (count > 0 || reason == REASON_NONE)
                print_sample(&metric, &survey->processes[i], "reason",
                             reason == REASON_NONE ? "none" : reason_name(reason), count);
        }
    }
}

static void print_host_sample(const struct metric *metric, const char *label, const char *name,
                              uint64_t value)
{
    fprintf(metric->out, "%s{%s=\"%s\"} %" PRIu64 "\n", metric->name, label, name, value);
}

/* These fall when a process ends, so they are gauges. */
static void print_host(const struct survey *survey, FILE *out)
{
    struct totals totals = {0};
    unsigned reasons[COUNTERS_REASONS];

    for (size_t i = 0; i < survey->count; i++)
        totals_add(&totals, &survey->processes[i]);

    struct metric metric = begin_metric(out, "host_processes", false, "Processes with counters");
    fprintf(out, "%s %" PRIu64 "\n", metric.name, totals.processes);
    metric = begin_metric(out, "host_accelerated_ratio", false, "The share of their bytes off TCP");
    fprintf(out, "%s %.9g\n", metric.name, totals_fast_share(&totals));
    metric = begin_metric(out, "host_sent_bytes", false, "The bytes that they have sent");
    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        print_host_sample(&metric, "path", shunt_path_name(path), totals.bytes.sent[path]);
    metric = begin_metric(out, "host_received_bytes", false, "The bytes that they have received");
    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        print_host_sample(&metric, "path", shunt_path_name(path), totals.bytes.received[path]);
    metric = begin_metric(out, "host_tcp_bytes", false, "Their bytes on TCP, by the reason");
    for (size_t i = 0, count = totals_rank_reasons(&totals, reasons); i < count; i++)
        print_host_sample(&metric, "reason", reason_name(reasons[i]), totals.tcp_bytes[reasons[i]]);
}

void stat_print_prometheus(const struct survey *survey, FILE *earlier, bool has_host_counters,
                           FILE *out)
{
    if (earlier)
        host_counters_read(earlier);
    print_host(survey, out);
    print_bytes(survey, true, out);
    print_bytes(survey, false, out);
    print_troubled_bytes(survey, out);
    print_connections(survey, true, out);
    print_connections(survey, false, out);
    for (const struct process_counter *counter = process_counters; counter->name; counter++) {
        struct metric metric =
            begin_metric(out, counter->name, process_counter_only_grows(counter), counter->meaning);

        for (size_t i = 0; i < survey->count; i++)
            print_sample(&metric, &survey->processes[i], NULL, NULL,
                         process_counter_value(counter, &survey->processes[i]));
    }
    if (has_host_counters)
        host_counters_print(out);
}
