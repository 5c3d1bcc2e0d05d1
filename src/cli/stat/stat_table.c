#include <inttypes.h>

#include "cli/counters/role.h"
#include "cli/counters/socket_addresses.h"
#include "cli/counters/totals.h"
#include "cli/output/table.h"
#include "cli/output/text.h"
#include "cli/stat/stat_formats.h"
#include "shunt.h"
#include "stats/reason.h"

static void size_cell(struct table *table, uint64_t bytes)
{
    table_cell(table, "%s", size_text(bytes).text);
}

static void reasons_cell(struct table *table, const struct totals *totals)
{
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);
    char text[512] = "-";
    size_t length = 0;

    for (size_t i = 0; i < count && length < sizeof text; i++)
        if (totals->by_reason[reasons[i]])
            length +=
                snprintf(text + length, sizeof text - length, "%s%s:%" PRIu64, length ? " " : "",
                         reason_name(reasons[i]), totals->by_reason[reasons[i]]);
    table_cell(table, "%s", text);
}

/* What a row says besides its totals. */
struct holdings {
    uint64_t open, pool_bytes, pinned_bytes;
};

static void figure_cells(struct table *table, const struct totals *totals,
                         const struct holdings *holdings)
{
    table_cell(table, "%" PRIu64, holdings->open);
    table_cell(table, "%" PRIu64, totals->connections - holdings->open);
    size_cell(table, totals_fast_bytes(totals));
    size_cell(table, totals_tcp_bytes(totals));
    size_cell(table, holdings->pool_bytes);
    size_cell(table, holdings->pinned_bytes);
    reasons_cell(table, totals);
}

static void name_cell(struct table *table, const char *name)
{
    table_cell(table, "%s", name[0] ? name : "-");
}

/* Returns the number of open connections. */
static uint64_t print_processes(const struct survey *survey, bool with_names, FILE *out)
{
    struct table table = {.alignment = with_names ? "rllllrrrrrrl" : "rlrrrrrrl"};
    struct totals all = {0};
    struct holdings held = {0};

    table_titles(&table, with_names ? "PID,PROGRAM,ROLE,HOST,APPLICATION" : "PID,PROGRAM");
    table_titles(&table, "OPEN,CLOSED,FAST,TCP,POOL,PINNED,REASONS");
    for (size_t i = 0; i < survey->count; i++) {
        const struct snapshot *process = &survey->processes[i];
        const struct counters_header *header = &process->header;
        struct totals totals = totals_of(process);

        table_cell(&table, "%u", header->pid);
        name_cell(&table, header->program);
        if (with_names) {
            name_cell(&table, role_of(header));
            name_cell(&table, header->host);
            name_cell(&table, header->application);
        }
        figure_cells(&table, &totals,
                     &(struct holdings){process->connection_count, header->pool_bytes,
                                        header->pinned_bytes});
        totals_add(&all, process);
        held.open += process->connection_count;
        add_to(&held.pool_bytes, header->pool_bytes);
        add_to(&held.pinned_bytes, header->pinned_bytes);
    }
    if (survey->count > 1) {
        table_titles(&table, with_names ? "-,total,-,-,-" : "-,total");
        figure_cells(&table, &all, &held);
    }
    table_finish(&table, out, "");
    return held.open;
}

static void rate_cell(struct table *table, double rate)
{
    if (rate < (double)UINT64_MAX) /* which NAN is not */
        size_cell(table, (uint64_t)rate);
    else
        table_cell(table, "-");
}

static void connection_row(struct table *table, unsigned pid,
                           const struct open_connection *connection)
{
    const struct connection_record *record = &connection->record;
    bool known = has_addresses(record);
    char address[ENDPOINT_TEXT_SIZE];

    table_cell(table, "%u", pid);
    table_cell(table, "%d", record->fd);
    table_cell(table, "%s", known ? endpoint_text(&record->tuple.local, address) : "-");
    table_cell(table, "%s", known ? endpoint_text(&record->tuple.remote, address) : "-");
    if (record->send_path == record->receive_path)
        table_cell(table, "%s", shunt_path_name(record->send_path));
    else
        table_cell(table, "%s/%s", shunt_path_name(record->send_path),
                   shunt_path_name(record->receive_path));
    size_cell(table, all_paths(record->bytes.sent));
    size_cell(table, all_paths(record->bytes.received));
    rate_cell(table, connection->send_rate);
    rate_cell(table, connection->receive_rate);
    size_cell(table, record->window);
    table_cell(table, "%s", record->reason == REASON_NONE ? "-" : reason_name(record->reason));
}

void stat_print_table(const struct survey *survey, bool with_connections, FILE *out)
{
    struct table connections = {.alignment = "rrlllrrrrrl"};
    bool with_names = false;

    for (size_t i = 0; i < survey->count; i++)
        with_names |= survey->processes[i].header.host[0] || survey->processes[i].header.role[0];
    if (print_processes(survey, with_names, out) == 0 || !with_connections)
        return;

    table_titles(&connections,
                 "PID,FD,LOCAL,PEER,PATH,SENT,RECEIVED,SENT/S,RECEIVED/S,WINDOW,REASON");
    for (size_t i = 0; i < survey->count; i++) {
        const struct snapshot *process = &survey->processes[i];

        for (size_t j = 0; j < process->connection_count; j++)
            connection_row(&connections, process->header.pid, &process->connections[j]);
    }
    fputc('\n', out);
    table_finish(&connections, out, "");
}
