/*
 * The verbs transport: making and ending its links. The ends tell each other all that their queue
 * pairs need on the control channel, in the steps of `enum verbs_step`.
 *
 * The service thread passes the frames, and the worker thread makes the calls that each leads to.
 *
 *     passive end                                   active end
 *     list: gives its addresses   - CANDIDATE -->   choose: picks two ports, makes a queue pair
 *     answer: makes one, readies   <-- CHOICE ---
 *     it                           --- ANSWER -->   reach: readies its own, and then writes
 *     the link is ready            <-- CONFIRM --   that has arrived, so the link is ready
 */
#include <inttypes.h>

#include "runtime/log.h"
#include "transport/route.h"
#include "transport/verbs/choice.h"
#include "transport/verbs/queue_pair.h"
#include "transport/verbs/routing.h"
#include "transport/verbs/transitions.h"
#include "util/clock.h"

/* The worker's. */
struct verbs_route {
    struct route route;
    struct domain *domains;
    struct failures failures;
    uint64_t most_megabits; /* of any of its links so far */
};

struct verbs_link;

/* One end's part between two frames. */
struct stage {
    enum reason (*on_worker)(struct verbs_link *verbs);  /* runs again after REASON_PENDING */
    enum reason (*afterwards)(struct verbs_link *verbs); /* on the service thread */
};

struct verbs_link {
    struct queue_pair pair;
    struct endpoint control; /* this end of the control channel, which may close meanwhile */

    /* The worker's while it has a stage to run, and otherwise the service thread's. */
    const struct stage *stage;
    struct candidates *candidates;
    uint8_t chosen;
    struct link_end own;
    struct link_end peers;

    /* The worker's, until `released` is scheduled. */
    struct job work;
    struct job release;
    struct port_user user;
    struct domain *domain;
    uint64_t sought_at; /* when the kernel was set to find the next hop */

    /* The worker's reports. */
    _Atomic enum reason failure;
    struct task worked;
    struct task resume;
    struct task failed;
    struct task released;

    /* The service thread's. */
    unsigned expected; /* a bit for each enum verbs_step that may come now */
    struct task answered;
};

static struct link *link_of(struct verbs_link *verbs)
{
    return &verbs->pair.base.link;
}

static struct verbs_route *route_of(struct verbs_link *verbs)
{
    return (struct verbs_route *)link_of(verbs)->route;
}

/* On the worker thread. */

static void report_failure(struct verbs_link *verbs, enum reason reason)
{
    if (!verbs->failure)
        verbs->failure = reason;
    task_schedule(&verbs->failed, DELAY_NONE);
}

static void on_outdated(struct port_user *user)
{
    report_failure(CONTAINER_OF(user, struct verbs_link, user), REASON_LINK_FAILED);
}

static void note_speed(struct verbs_link *verbs)
{
    struct verbs_route *route = route_of(verbs);
    uint64_t megabits = min_u64(verbs->own.address.megabits, verbs->peers.address.megabits);

    verbs->user.has_been_faster = megabits < route->most_megabits;
    route->most_megabits = max_u64(route->most_megabits, megabits);
}

static enum reason create_queue_pair(struct verbs_link *verbs)
{
    const struct port *port = verbs->user.port;

    log_info("link %" PRIu64 " takes %s port %u", link_of(verbs)->id,
             port->device->context->device->name, port->number);
    verbs->own.address = choice_describe(&verbs->user);
    note_speed(verbs);
    enum reason reason = domain_join(&route_of(verbs)->domains, port->device, &verbs->domain);
    if (!reason)
        reason = queue_pair_create(&verbs->pair, verbs->domain);
    if (!reason)
        reason = transition_to_port(verbs->pair.qp, &verbs->user, &verbs->own);
    return reason ? reason : queue_pair_post_receives(&verbs->pair);
}

static enum reason candidate(struct verbs_link *verbs)
{
    enum reason reason = devices_probe();

    if (!reason)
        choice_candidates(link_of(verbs)->node, verbs->candidates, &verbs->user);
    return reason;
}

static enum reason choose(struct verbs_link *verbs)
{
    struct chooser chooser = {link_of(verbs)->node, verbs->control, &route_of(verbs)->failures};
    enum reason reason = devices_probe();
    const struct port_candidate *chosen =
        reason ? NULL : choice_make(&chooser, verbs->candidates, &verbs->user);

    if (!chosen) {
        log_info("no RDMA port of this host reaches one of the peer's");
        return reason ? reason : REASON_LINK_FAILED;
    }
    verbs->chosen = (uint8_t)(chosen - verbs->candidates->each);
    verbs->peers.address = *chosen;
    return create_queue_pair(verbs);
}

/* The kernel would hold the worker until it had the next hop's address, or for a second. */
static enum reason await_next_hop(struct verbs_link *verbs)
{
    struct flow flow = {verbs->user.address.interface, subnet_address(&verbs->user.address.gid),
                        choice_endpoint(&verbs->peers.address)};

    if (verbs->own.address.fabric == FABRIC_INFINIBAND || routing_knows_next_hop(&flow))
        return REASON_NONE;
    if (!verbs->sought_at) {
        verbs->sought_at = clock_now();
        return routing_seek_next_hop(&flow) ? REASON_PENDING : REASON_NONE;
    }
    if (time_until(verbs->sought_at + NEXT_HOP_TIME))
        return REASON_PENDING;
    log_info("link %" PRIu64 " gets no answer from its next hop", link_of(verbs)->id);
    return REASON_LINK_FAILED;
}

static enum reason reach(struct verbs_link *verbs)
{
    enum reason reason = await_next_hop(verbs);

    return reason ? reason
                  : transition_to_ready(verbs->pair.qp, &verbs->user, &verbs->own, &verbs->peers);
}

static enum reason answer(struct verbs_link *verbs)
{
    if (verbs->pair.qp)
        return reach(verbs);
    if (!choice_accept(&verbs->candidates->each[verbs->chosen], &verbs->peers.address,
                       &verbs->user))
        return REASON_LINK_FAILED;

    enum reason reason = create_queue_pair(verbs);
    return reason ? reason : reach(verbs);
}

static void work(struct job *job)
{
    struct verbs_link *verbs = CONTAINER_OF(job, struct verbs_link, work);
    enum reason reason = verbs->failure ? verbs->failure : verbs->stage->on_worker(verbs);

    if (reason == REASON_PENDING)
        task_schedule(&verbs->resume, delay_within(clock_now() - verbs->sought_at));
    else if (reason)
        report_failure(verbs, reason);
    else
        task_schedule(&verbs->worked, DELAY_NONE);
}

/* A shortage at either end says nothing about the ports. */
static bool was_failed_by_fabric(const struct link *link)
{
    return link->trouble == REASON_LINK_FAILED &&
           (!link->peers_reason || link->peers_reason == REASON_LINK_FAILED);
}

static void release(struct job *job)
{
    struct verbs_link *verbs = CONTAINER_OF(job, struct verbs_link, release);

    if (was_failed_by_fabric(link_of(verbs))) {
        devices_doubt();
        if (verbs->domain)
            choice_note_failure(&route_of(verbs)->failures, &verbs->own.address,
                                &verbs->peers.address);
    }
    queue_pair_destroy(&verbs->pair);
    if (verbs->domain)
        domain_stop(&route_of(verbs)->domains, verbs->domain);
    port_leave(&verbs->user);
    task_schedule(&verbs->released, DELAY_NONE);
}

/* On the service thread. */

static void begin(struct verbs_link *verbs, const struct stage *stage)
{
    verbs->expected = 0;
    verbs->stage = stage;
    job_submit(&verbs->work);
}

static void forget_candidates(struct verbs_link *verbs)
{
    heap_delete(verbs->candidates);
    verbs->candidates = NULL;
}

static void send_step(struct verbs_link *verbs, enum verbs_step step,
                      const struct port_candidate *address)
{
    struct frame frame = {.type = FRAME_LINK};

    frame.verbs.step = (uint8_t)step;
    frame.verbs.address = *address;
    frame.verbs.queue_pair = verbs->own.queue_pair;
    frame.verbs.first_packet = verbs->own.first_packet;
    frame.verbs.chosen = verbs->chosen;
    link_send(link_of(verbs), &frame, -1);
}

static enum reason send_candidates(struct verbs_link *verbs)
{
    for (unsigned i = 0; i < verbs->candidates->count; i++)
        send_step(verbs, i + 1 < verbs->candidates->count ? VERBS_CANDIDATE : VERBS_LAST_CANDIDATE,
                  &verbs->candidates->each[i]);
    verbs->expected = 1U << VERBS_CHOICE;
    return REASON_NONE;
}

static enum reason send_choice(struct verbs_link *verbs)
{
    forget_candidates(verbs);
    send_step(verbs, VERBS_CHOICE, &verbs->own.address);
    verbs->expected = 1U << VERBS_ANSWER;
    return REASON_NONE;
}

static enum reason send_answer(struct verbs_link *verbs)
{
    enum reason reason = queue_pair_start(&verbs->pair);

    forget_candidates(verbs);
    if (!reason)
        send_step(verbs, VERBS_ANSWER, &verbs->own.address);
    verbs->expected = 1U << VERBS_CONFIRM;
    return reason;
}

static enum reason send_probe(struct verbs_link *verbs)
{
    enum reason reason = queue_pair_start(&verbs->pair);

    if (!reason)
        queue_pair_probe(&verbs->pair, &verbs->answered);
    return reason;
}

static void confirm(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, answered);

    send_step(verbs, VERBS_CONFIRM, &verbs->own.address);
    link_ready(link_of(verbs));
}

static const struct stage listing = {candidate, send_candidates};
static const struct stage choosing = {choose, send_choice};
static const struct stage answering = {answer, send_answer};
static const struct stage reaching = {reach, send_probe};

static void follow_work(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, worked);
    struct link *link = link_of(verbs);
    enum reason reason = link->state == LINK_FAILED ? REASON_NONE : verbs->stage->afterwards(verbs);

    if (reason)
        link_fail(link, reason);
}

static void resume(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, resume);

    if (link_of(verbs)->state != LINK_FAILED)
        job_submit(&verbs->work);
}

static void follow_failure(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, failed);

    link_fail(link_of(verbs), verbs->failure);
}

static void follow_release(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, released);

    task_cancel(&verbs->worked);
    task_cancel(&verbs->resume);
    task_cancel(&verbs->failed);
    link_stopped(link_of(verbs));
}

static void open_link(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    verbs->control = link->route->control->local;
    verbs->user.on_outdated = on_outdated;
    verbs->work.run = work;
    verbs->release.run = release;
    verbs->worked.run = follow_work;
    verbs->resume.run = resume;
    verbs->failed.run = follow_failure;
    verbs->released.run = follow_release;
    verbs->answered.run = confirm;
    verbs->candidates = heap_new(struct candidates);
    if (!verbs->candidates)
        link_fail(link, REASON_NO_RESOURCES);
    else if (link->active)
        verbs->expected = 1U << VERBS_CANDIDATE | 1U << VERBS_LAST_CANDIDATE;
    else
        begin(verbs, &listing);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    struct verbs_link *verbs = (struct verbs_link *)link;
    unsigned step = frame->verbs.step;
    struct link_end peers = {frame->verbs.address, frame->verbs.queue_pair,
                             frame->verbs.first_packet};

    (void)passed;
    if (step > VERBS_CONFIRM || !(verbs->expected & 1U << step) ||
        peers.address.mtu < IBV_MTU_256 || peers.address.mtu > IBV_MTU_4096)
        return false;
    switch (step) {
    case VERBS_CHOICE:
        if (frame->verbs.chosen >= verbs->candidates->count)
            return false;
        verbs->chosen = frame->verbs.chosen;
        verbs->peers = peers;
        begin(verbs, &answering);
        return true;
    case VERBS_ANSWER:
        /* The address stays the one that was found to be within reach. */
        peers.address = verbs->peers.address;
        verbs->peers = peers;
        begin(verbs, &reaching);
        return true;
    case VERBS_CONFIRM:
        link_ready(link);
        return true;
    default:
        if (verbs->candidates->count == CANDIDATES_MAX)
            return false;
        verbs->candidates->each[verbs->candidates->count++] = peers.address;
        if (step == VERBS_LAST_CANDIDATE)
            begin(verbs, &choosing);
        return true;
    }
}

static void stop(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;
    struct pool_waiter *waiter = &verbs->pair.base.waiter;

    /* Only a link that was ready has waited, and before that its pool is the worker's to set. */
    if (waiter->task.run)
        pool_stop_waiting(verbs->pair.base.pool, waiter);
    queue_pair_stop(&verbs->pair);
    task_cancel(&verbs->answered);
    link->stopping = verbs->stage;
    if (link->stopping)
        job_submit(&verbs->release);
}

static void close_link(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    forget_candidates(verbs);
    queue_pair_close(&verbs->pair);
    if (verbs->domain)
        domain_leave(verbs->domain);
}

static const struct link_operations link_operations = {
    .size = sizeof(struct verbs_link),
    .open = open_link,
    .take_frame = take_frame,
    .stop = stop,
    .close = close_link,
};

const struct transport verbs_transport = {
    .path = SHUNT_PATH_VERBS,
    .probe = devices_probe,
    .route_size = sizeof(struct verbs_route),
    .link = &link_operations,
    .lane = &rdma_lane_operations,
};
