#include "cli/report/network.h"

#include <inttypes.h>
#include <math.h>

#include "cli/command.h"
#include "cli/output/text.h"

/* Bursts fill a link well before its mean over half a second does. */
#define FULL_SHARE 0.7

/* These give NAN for what is unknown. */

static double part_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : NAN;
}

static double known(uint64_t megabits)
{
    return megabits ? (double)megabits : NAN;
}

/* The rate at which the average byte went, so that idle time does not dilute it. */
static double busy_megabits(const struct network_counts *network)
{
    return part_of(network->kibibyte_megabits, network->kibibytes);
}

static double load_of(const struct network_counts *network)
{
    return busy_megabits(network) / known(network->link_megabits);
}

static bool uses_network(const struct group *host)
{
    return host->totals.estimates && totals_bytes(&host->totals) > host->totals.bytes_within_hosts;
}

static struct short_text rate_text(double megabits)
{
    struct short_text text = {"-"};

    if (megabits >= 1000)
        snprintf(text.text, sizeof text.text, "%.3g Gbit/s", megabits / 1000);
    else if (!isnan(megabits))
        snprintf(text.text, sizeof text.text, "%.0f Mbit/s", megabits);
    return text;
}

static bool is_fuller(const struct network_counts *a, const struct network_counts *b)
{
    return isnan(load_of(b)) ? !isnan(load_of(a)) || a->peak_megabits > b->peak_megabits
                             : load_of(a) > load_of(b);
}

enum fullness network_judge(const struct summary *summary, char **sentence)
{
    const struct group *fullest = NULL;

    for (const struct group *host = summary->groups[BY_HOST]; host; host = host->hh.next)
        if (uses_network(host) &&
            (!fullest || is_fuller(&host->totals.network, &fullest->totals.network)))
            fullest = host;
    if (!fullest)
        return NETWORK_UNUSED;

    const struct network_counts *network = &fullest->totals.network;
    if (isnan(load_of(network))) {
        *sentence =
            network->peak_megabits
                ? new_text("The busiest host, %s, peaked at %s, on a link of unknown speed.",
                           fullest->name, rate_text((double)network->peak_megabits).text)
                : new_text("The network's rate was not measured.");
        return NETWORK_UNKNOWN;
    }
    *sentence = new_text("The network was %s: when busy, the fullest host, %s, used %s of its %s.",
                         load_of(network) >= FULL_SHARE ? "full" : "not full", fullest->name,
                         share_text(fmin(load_of(network), 1)).text,
                         rate_text((double)network->link_megabits).text);
    return load_of(network) >= FULL_SHARE ? NETWORK_FULL : NETWORK_HAS_ROOM;
}

void network_show(const struct summary *summary, struct page *page)
{
    struct table table = {.alignment = "lrrrrr"};
    unsigned rows = 0;

    table_titles(&table, "NETWORK OF,LINK,PEAK,WHEN BUSY,RETRANSMITTED,SENDERS LIMITED BY IT");
    for (const struct group *host = summary->groups[BY_HOST]; host; host = host->hh.next) {
        const struct network_counts *network = &host->totals.network;

        if (!uses_network(host) || rows++ >= page_rows(page))
            continue;
        table_cell(&table, "%s", host->name);
        table_cell(&table, "%s", rate_text(known(network->link_megabits)).text);
        table_cell(&table, "%s", rate_text(known(network->peak_megabits)).text);
        table_cell(&table, "%s", rate_text(busy_megabits(network)).text);
        table_cell(&table, "%" PRIu64 " of %" PRIu64, network->retransmissions, network->segments);
        table_cell(&table, "%.1f of %.1f s", (double)network->limited_ms / 1000,
                   (double)network->sending_ms / 1000);
    }
    page_table(page, "The network", &table, rows);
}

void network_json(const struct summary *summary, struct json *json)
{
    json_begin_array(json, "network");
    for (const struct group *host = summary->groups[BY_HOST]; host; host = host->hh.next) {
        const struct network_counts *network = &host->totals.network;

        if (!uses_network(host))
            continue;
        json_begin_object(json, NULL);
        json_text(json, "host", host->name);
        json_real(json, "link_megabits", known(network->link_megabits));
        json_real(json, "peak_megabits", known(network->peak_megabits));
        json_real(json, "busy_megabits", busy_megabits(network));
        json_count(json, "segments", network->segments);
        json_count(json, "retransmissions", network->retransmissions);
        json_real(json, "sending_seconds", (double)network->sending_ms / 1000);
        json_real(json, "network_limited_seconds", (double)network->limited_ms / 1000);
        json_end_object(json);
    }
    json_end_array(json);
}
