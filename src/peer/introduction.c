/*
 * A connection that would pay for an early upgrade is often over before a search can find its peer
 * and make a link. So such a search goes on for a moment by itself, for the next connection's sake.
 */
#include "peer/payoff.h"
#include "peer/search.h"

struct introduction {
    struct discovery discovery;
    struct task end;
};

static void end(struct task *task)
{
    struct introduction *introduction = CONTAINER_OF(task, struct introduction, end);
    struct discovery *discovery = &introduction->discovery;

    if (discovery->search->awaits_reach) {
        task_schedule(task, DELAY_20_MS);
        return;
    }
    discovery->introduces = false;
    discovery_stop(discovery, REASON_ENDED);
    heap_delete(introduction);
}

static void on_report(struct discovery *discovery, enum reason reason)
{
    if (reason == REASON_UPGRADING)
        payoff_note_partner(discovery);
    else
        task_schedule(&CONTAINER_OF(discovery, struct introduction, discovery)->end, DELAY_NONE);
}

bool search_outlive_connection(struct search *search)
{
    /* It never has a lane, so nothing else is called. */
    static const struct discovery_client client = {.report = on_report};
    struct introduction *introduction = heap_new(struct introduction);

    if (!introduction)
        return false;
    *introduction = (struct introduction){.discovery = *search->discovery, .end.run = end};
    introduction->discovery.client = &client;
    search->discovery = &introduction->discovery;
    search->has_ended = true;
    task_schedule(&introduction->end, DELAY_20_MS);
    return true;
}
