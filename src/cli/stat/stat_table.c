#include <inttypes.h>

#include "cli/socket_addresses.h"
#include "cli/stat/stat_formats.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/totals.h"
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
        length += snprintf(text + length, sizeof text - length, "%s%s:%" PRIu64, i ? " " : "",
                           reason_name(reasons[i]), totals->by_reason[reasons[i]]);
    table_cell(table, "%s", text);
}

static void process_row(struct table *table, const struct snapshot *process)
{
    struct totals totals = totals_of(process);

    table_cell(table, "%u", process->header.pid);
    table_cell(table, "%s", process->header.program);
    table_cell(table, "%zu", process->connection_count);
    table_cell(table, "%" PRIu64, totals.connections - process->connection_count);
    size_cell(table, totals_fast_bytes(&totals));
    size_cell(table, totals_tcp_bytes(&totals));
    size_cell(table, process->header.pool_bytes);
    size_cell(table, process->header.pinned_bytes);
    reasons_cell(table, &totals);
}

static void rate_cell(struct table *table, double rate)
{
    if (rate < (double)UINT64_MAX) /* which NAN is not */
        size_cell(table, (uint64_t)rate);
    else
        table_cell(table, "-");
}

static void connection_row(struct table *table, unsigned pid, const struct connection *connection)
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
    struct table processes = {.alignment = "rlrrrrrrl"};
    struct table connections = {.alignment = "rrlllrrrrrl"};
    size_t open_connections = 0;

    table_titles(&processes, "PID,PROGRAM,OPEN,CLOSED,FAST,TCP,POOL,PINNED,REASONS");
    for (size_t i = 0; i < survey->count; i++) {
        process_row(&processes, &survey->processes[i]);
        open_connections += survey->processes[i].connection_count;
    }
    table_finish(&processes, out, "");
    if (!with_connections || open_connections == 0)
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
