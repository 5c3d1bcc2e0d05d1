#include <math.h>

#include "cli/command.h"
#include "cli/report/forecast.h"
#include "cli/report/summary.h"

static void counts_json(const struct totals *totals, struct json *json)
{
    json_count(json, "processes", totals->processes);
    json_real(json, "cpu_seconds", totals->cpu.in_all ? totals_cpu_seconds(totals) : NAN);
    json_real(json, "wall_seconds", totals->lifetime.noted ? totals_wall_seconds(totals) : NAN);
    totals_json(totals, json);
}

static void groups_json(struct json *json, const char *key, const struct group *groups)
{
    json_begin_array(json, key);
    for (const struct group *group = groups; group; group = group->hh.next) {
        json_begin_object(json, NULL);
        json_text(json, "name", group->name);
        counts_json(&group->totals, json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void traffic_json(struct json *json, const char *key, const struct traffic *list)
{
    json_begin_array(json, key);
    for (const struct traffic *traffic = list; traffic; traffic = traffic->hh.next) {
        json_begin_object(json, NULL);
        json_text(json, "from", traffic->key.from);
        json_text(json, "to", traffic->key.to);
        json_count(json, "tcp_bytes", traffic->amounts.tcp_bytes);
        if (traffic->key.reason) {
            json_count(json, "port", traffic->key.port);
            json_count(json, "connections", traffic->amounts.connections);
            json_text(json, "reason", reason_name(traffic->key.reason));
        } else {
            json_count(json, "fast_bytes", traffic->amounts.fast_bytes);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

void summary_print_json(const struct summary *summary, FILE *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_new_text(&json, "verdict", summary_verdict(summary));
    json_new_text(&json, "mend_first", summary_mend_first(summary));
    json_new_text(&json, "unseen", summary_unseen(summary));
    counts_json(&summary->totals, &json);
    if (summary->totals.estimates) {
        json_begin_object(&json, "estimate");
        forecast_json(summary, &json);
        json_end_object(&json);
    }
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++)
        groups_json(&json, grouping_names[grouping].many, summary->groups[grouping]);
    traffic_json(&json, "flows", summary->flows);
    traffic_json(&json, "tcp_pairs", summary->tcp_pairs);
    json_end_object(&json);
}
