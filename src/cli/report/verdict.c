/* The sentences with which a report begins. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "cli/report/cure.h"
#include "cli/report/forecast.h"
#include "cli/report/summary.h"

/* The first bytes of every connection travel on TCP, so a few in a hundred are no fault. */
#define GOOD_SHARE 0.95
#define NOTABLE_SHARE 0.01

#define NO_VERDICT "%s So there is no verdict."

void show_what_is_missing(const struct totals *totals, char *const *commands, struct page *page)
{
    page_say(page, STYLE_VERDICT, new_text(NO_VERDICT, totals_unseen(totals)));
    page_say(
        page, STYLE_PLAIN,
        new_text("%s", commands
                           ? "Their logs hold their reports. Where those can be had, run:"
                           : "Their logs hold their reports, so give those to `shunt report`."));
    for (; commands && *commands; commands++)
        page_say(page, STYLE_COMMAND, new_text("%s", *commands));
}

char *summary_verdict(const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    unsigned hosts = HASH_COUNT(summary->groups[BY_HOST]);

    if (totals_miss_executors(totals))
        return new_text(NO_VERDICT, totals_unseen(totals));
    if (summary->is_estimate)
        return forecast_verdict(summary);
    return new_text("%s of the bytes were accelerated, in %" PRIu64 " %s on %u %s.",
                    share_text(totals_fast_share(totals)).text, totals->processes,
                    plural(totals->processes, "process", "processes"), hosts,
                    plural(hosts, "host", "hosts"));
}

static const struct group *worst_group(const struct group *groups, unsigned reason)
{
    const struct group *worst = groups;

    for (const struct group *group = groups; group; group = group->hh.next)
        if (group->totals.tcp_bytes[reason] > worst->totals.tcp_bytes[reason])
            worst = group;
    return worst;
}

/* The rest pass by themselves, or only point to a cause elsewhere. */
static bool can_be_mended(unsigned reason)
{
    return reason == REASON_NO_PEER || reason == REASON_LINK_FAILED ||
           (reason_is_obstacle(reason) && reason != REASON_UNREAD && reason != REASON_BOTH_WRITING);
}

char *summary_mend_first(const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    unsigned reasons[COUNTERS_REASONS];
    size_t count = totals_rank_reasons(totals, reasons);
    size_t rank = 0;

    while (rank < count && !can_be_mended(reasons[rank]))
        rank++;
    if (rank == count || summary->is_estimate || totals_miss_executors(totals))
        return NULL;

    unsigned reason = reasons[rank];
    if ((rank && totals_share(totals, totals->tcp_bytes[reason]) < NOTABLE_SHARE) ||
        (totals_fast_share(totals) >= GOOD_SHARE && !reason_is_obstacle(reason)))
        return NULL;
    return new_text("%s kept %s of the bytes on TCP, most of all on the host %s and in the role "
                    "%s. %s. %s.",
                    reason_name(reason),
                    share_text(totals_share(totals, totals->tcp_bytes[reason])).text,
                    worst_group(summary->groups[BY_HOST], reason)->name,
                    worst_group(summary->groups[BY_ROLE], reason)->name, reason_meaning(reason),
                    cure_for(reason));
}

/* Takes over `text` and `more`. The first may be NULL. */
static char *joined(char *text, char *more)
{
    char *both = new_text("%s%s%s", text ? text : "", text ? " " : "", more);

    free(text);
    free(more);
    return both;
}

char *summary_unseen(const struct summary *summary)
{
    const char *unseen = totals_unseen(&summary->totals);
    uint64_t unwatched = summary->totals.processes - summary->watched.processes;
    char *text = unseen ? new_text("%s", unseen) : NULL;

    if (summary->unfinished)
        text = joined(text, new_text("%" PRIu64 " %s, so a log may lack the last of the work.",
                                     summary->unfinished,
                                     plural(summary->unfinished, "process was killed or still runs",
                                            "processes were killed or still run")));
    if (summary->uncut)
        text = joined(text, new_text("%u %s older than the job, and with no log that tells its "
                                     "time apart.",
                                     summary->uncut,
                                     plural(summary->uncut, "process is", "processes are")));
    if (summary->is_estimate && unwatched)
        text =
            joined(text, new_text("The forecast leaves out %" PRIu64 " %s without SHUNT_ESTIMATE.",
                                  unwatched, plural(unwatched, "process", "processes")));
    return text;
}
