/* A summary for people to read: of a job under Shunt, or of one that was only watched. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "cli/report/forecast.h"
#include "shunt.h"

static void show_paths(const struct totals *totals, struct page *page)
{
    struct table table = {.alignment = "lrr"};

    table_titles(&table, "PATH,SENT,RECEIVED");
    for (unsigned path = COUNTERS_PATHS; path-- > 0;) {
        uint64_t bytes = add_counts(totals->bytes.sent[path], totals->bytes.received[path]);

        if (!bytes)
            continue;
        table_cell(&table, "%s", shunt_path_name(path));
        table_cell(&table, "%s", size_text(totals->bytes.sent[path]).text);
        table_cell(&table, "%s", size_text(totals->bytes.received[path]).text);
        table_bar(&table, path == SHUNT_PATH_TCP ? (struct bar){0, bytes} : (struct bar){bytes, 0});
    }
    page_table(page, "By path", &table, 0);
}

static void show_reasons(const struct totals *totals, bool is_estimate, struct page *page)
{
    struct table table = {.alignment = "lrrl"};
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);

    table_cell(&table, "%s", is_estimate ? "WOULD STAY ON TCP" : "ON TCP");
    table_titles(&table, "BYTES,CONNECTIONS,MEANING");
    for (const unsigned *reason = reasons; reason < reasons + count; reason++) {
        if (is_estimate && *reason == REASON_ESTIMATE)
            continue;
        table_cell(&table, "%s", reason_name(*reason));
        table_cell(&table, "%s", size_text(totals->tcp_bytes[*reason]).text);
        table_cell(&table, "%" PRIu64, totals->by_reason[*reason]);
        table_cell(&table, "%s", totals_meaning(totals, *reason));
        if (!is_estimate)
            table_bar(&table, (struct bar){0, totals->tcp_bytes[*reason]});
    }
    page_table(page, is_estimate ? "What would stay on TCP" : "Why bytes stayed on TCP", &table, 0);
}

static void add_watched_cells(struct table *table, const struct totals *totals)
{
    table_cell(table, "%s", totals->estimates ? share_text(socket_share(totals)).text : "-");
    table_cell(table, "%s", size_text(totals_bytes(totals)).text);
    table_bar(table, (struct bar){totals_bytes(totals), 0});
}

static void add_accelerated_cells(struct table *table, const struct totals *totals)
{
    unsigned reasons[COUNTERS_REASONS];

    table_cell(table, "%s", size_text(totals_fast_bytes(totals)).text);
    table_cell(table, "%s", size_text(totals_tcp_bytes(totals)).text);
    table_cell(table, "%s", share_text(totals_fast_share(totals)).text);
    table_cell(table, "%s", totals_rank_reasons(totals, reasons) ? reason_name(*reasons) : "-");
    table_bar(table, (struct bar){totals_fast_bytes(totals), totals_tcp_bytes(totals)});
}

static void show_groups(const struct summary *summary, enum grouping grouping, struct page *page)
{
    static const char *const titles[GROUPINGS] = {"HOST", "ROLE", "APPLICATION"};
    struct table table = {.alignment = summary->is_estimate ? "lrrrr" : "lrrrrrl"};
    const struct group *group = summary->groups[grouping];
    char *heading = new_text("By %s", grouping_names[grouping].one);

    table_cell(&table, "%s", titles[grouping]);
    table_titles(&table, summary->is_estimate
                             ? "PROCESSES,CPU SECONDS,IN SOCKETS,BYTES"
                             : "PROCESSES,CPU SECONDS,FAST,TCP,ACCELERATED,MAIN REASON");
    for (unsigned row = 0; group && row < page_rows(page); row++, group = group->hh.next) {
        table_cell(&table, "%s", group->name);
        table_cell(&table, "%" PRIu64, group->totals.processes);
        table_cell(&table, group->totals.cpu.in_all ? "%.1f" : "-",
                   totals_cpu_seconds(&group->totals));
        if (summary->is_estimate)
            add_watched_cells(&table, &group->totals);
        else
            add_accelerated_cells(&table, &group->totals);
    }
    page_table(page, heading, &table, HASH_COUNT(summary->groups[grouping]));
    free(heading);
}

static void show_pairs(const struct traffic *pairs, struct page *page)
{
    struct table table = {.alignment = "llrrrl"};
    const struct traffic *pair = pairs;

    table_titles(&table, "ON TCP FROM,TO,PORT,CONNECTIONS,BYTES,REASON");
    for (unsigned row = 0; pair && row < page_rows(page); row++, pair = pair->hh.next) {
        table_cell(&table, "%s", pair->key.from);
        table_cell(&table, "%s", pair->key.to);
        table_cell(&table, "%.0u", pair->key.port);
        table_cell(&table, "%" PRIu64, pair->amounts.connections);
        table_cell(&table, "%s", size_text(pair->amounts.tcp_bytes).text);
        table_cell(&table, "%s", reason_name(pair->key.reason));
    }
    page_table(page, "Pairs that stayed on TCP", &table, HASH_COUNT(pairs));
}

/* A verdict of several sentences would make a long heading. */
static void show_verdict(const struct summary *summary, struct page *page)
{
    bool is_long = page->is_html && summary->is_estimate;

    if (is_long)
        page_say(page, STYLE_VERDICT, new_text("What Shunt could save"));
    page_say(page, is_long ? STYLE_PLAIN : STYLE_VERDICT, summary_verdict(summary));
    page_say(page, STYLE_MEND, summary_mend_first(summary));
    page_say(page, STYLE_PLAIN, totals_faults_text(&summary->totals));
}

void summary_show(const struct summary *summary, struct page *page)
{
    if (totals_miss_executors(&summary->totals)) {
        show_what_is_missing(&summary->totals, summary->commands, page);
        return;
    }
    show_verdict(summary, page);
    if (!summary->totals.processes)
        return;
    if (summary->is_estimate)
        forecast_show(summary, page);
    else
        show_paths(&summary->totals, page);
    show_reasons(summary->is_estimate ? &summary->watched : &summary->totals, summary->is_estimate,
                 page);
    if (page->is_html && summary->flows && !summary->is_estimate)
        summary_show_matrix(summary, page->out);
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++)
        show_groups(summary, grouping, page);
    if (!summary->is_estimate)
        show_pairs(summary->tcp_pairs, page);
    page_say(page, STYLE_NOTE, summary_unseen(summary));
}
