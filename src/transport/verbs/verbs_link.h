/*
 * Making a verbs link. The ends tell each other all that their queue pairs need on the control
 * channel, in the steps of `enum verbs_step`. The service thread passes the frames (verbs.c), and
 * the worker thread makes the calls that each leads to (link_work.c).
 *
 *     passive end                                   active end
 *     list: gives its addresses   - CANDIDATE -->   choose: picks two ports, makes a queue pair
 *     answer: makes one, readies   <-- CHOICE ---
 *     it                           --- ANSWER -->   reach: readies its own
 *     sends its probe              <-- TARGET -->   sends its probe
 *     has the other's              --- VERDICT ->   has the other's, so the link is ready
 *     the link is ready            <-- VERDICT --
 *
 * If its probe is not getting through, the active end chooses again: other ports, or a smaller MTU.
 */
#pragma once

#include "transport/route.h"
#include "transport/verbs/choice.h"
#include "transport/verbs/queue_pair.h"
#include "transport/verbs/transitions.h"

/* The worker's. */
struct verbs_route {
    struct route route;
    struct failures failures;
    uint64_t most_megabits; /* of any of its links so far */
};

struct stage;

/* The service thread's part of one try with one queue pair. */
struct attempt {
    struct probe probe;
    struct window_place peers_target; /* size 0 until it is known */
    bool has_given_target;
    bool has_given_verdict;
    bool has_verdict;
    uint32_t verdict;
    enum probe_progress progress;
    uint64_t progress_at;
};

struct verbs_link {
    struct queue_pair pair;
    struct tuple control; /* the channel's addresses, since it may close meanwhile */

    /* The worker's while it has a stage to run, and otherwise the service thread's. */
    const struct stage *stage;
    struct candidates *candidates;
    uint8_t chosen;
    bool is_guess;
    struct link_end own;
    struct link_end peers;

    /* The worker's, until `released` is scheduled. */
    struct job work;
    struct job release;
    struct port_user user;
    uint64_t sought_at; /* when the kernel was set to find the next hop */

    /* The worker's reports. */
    _Atomic enum reason failure;
    struct task worked;
    struct task resume;
    struct task failed;
    struct task released;

    /* The service thread's. */
    unsigned expected; /* a bit for each enum verbs_step that may come now */
    struct attempt attempt;
    bool has_abandoned;     /* an earlier one */
    struct task progressed; /* the probe or some memory has */
};

INLINE struct link *link_of(struct verbs_link *verbs)
{
    return &verbs->pair.base.link;
}

/* The worker's stages. Each is run again after REASON_PENDING. */
enum reason work_list(struct verbs_link *verbs);
enum reason work_choose(struct verbs_link *verbs);
enum reason work_answer(struct verbs_link *verbs);
enum reason work_reach(struct verbs_link *verbs);
enum reason work_abandon(struct verbs_link *verbs); /* the attempt, to make another */

/* The same once the link has failed. */
void work_release(struct verbs_link *verbs);
