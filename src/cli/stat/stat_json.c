#include "cli/counters/figures.h"
#include "cli/counters/role.h"
#include "cli/counters/socket_addresses.h"
#include "cli/counters/totals.h"
#include "cli/stat/stat_formats.h"
#include "shunt.h"
#include "stats/reason.h"

static void connection_json(const struct open_connection *connection, struct json *json)
{
    const struct connection_record *record = &connection->record;
    bool known = has_addresses(record);
    char address[ENDPOINT_TEXT_SIZE];

    json_begin_object(json, NULL);
    json_real(json, "fd", record->fd);
    json_text(json, "local", known ? endpoint_text(&record->tuple.local, address) : NULL);
    json_text(json, "peer", known ? endpoint_text(&record->tuple.remote, address) : NULL);
    json_text(json, "send_path", shunt_path_name(record->send_path));
    json_text(json, "receive_path", shunt_path_name(record->receive_path));
    byte_counts_json(&record->bytes, json);
    json_real(json, "send_rate", connection->send_rate);
    json_real(json, "receive_rate", connection->receive_rate);
    json_count(json, "window", record->window);
    json_text(json, "reason", reason_name(record->reason));
    json_end_object(json);
}

static void process_json(const struct snapshot *process, bool with_connections, struct json *json)
{
    struct totals totals = totals_of(process);

    json_begin_object(json, NULL);
    json_count(json, "pid", process->header.pid);
    json_count(json, "uid", process->header.uid);
    json_text(json, "program", process->header.program);
    json_text(json, "host", process->header.host[0] ? process->header.host : NULL);
    json_text(json, "role", role_of(&process->header));
    json_text(json, "application",
              process->header.application[0] ? process->header.application : NULL);
    json_count(json, "started_ns", process->header.started);
    totals_json(&totals, json);
    json_count(json, "open_connections", process->connection_count);
    for (const struct process_counter *counter = process_counters; counter->name; counter++)
        json_count(json, counter->name, process_counter_value(counter, process));
    if (with_connections) {
        json_begin_array(json, "connections");
        for (size_t i = 0; i < process->connection_count; i++)
            connection_json(&process->connections[i], json);
        json_end_array(json);
    }
    json_end_object(json);
}

void stat_print_json(const struct survey *survey, bool with_connections, FILE *out)
{
    struct json json = {.out = out};
    struct totals totals = {0};

    json_begin_object(&json, NULL);
    json_begin_array(&json, "processes");
    for (size_t i = 0; i < survey->count; i++) {
        process_json(&survey->processes[i], with_connections, &json);
        totals_add(&totals, &survey->processes[i]);
    }
    json_end_array(&json);
    totals_json(&totals, &json);
    json_end_object(&json);
}
