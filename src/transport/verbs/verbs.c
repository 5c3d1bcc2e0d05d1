/* The verbs transport, and the service thread's part in making and ending its links. */
#include "transport/verbs/verbs_link.h"
#include "util/clock.h"

/* One end's part between two frames. */
struct stage {
    enum reason (*on_worker)(struct verbs_link *verbs);
    enum reason (*afterwards)(struct verbs_link *verbs); /* on the service thread */
};

/* On the worker thread. */

static void report_failure(struct verbs_link *verbs, enum reason reason)
{
    if (!verbs->failure)
        verbs->failure = reason;
    task_schedule(&verbs->failed, DELAY_NONE);
}

static void on_outdated(struct port_user *user)
{
    struct verbs_link *verbs = CONTAINER_OF(user, struct verbs_link, user);

    link_of(verbs)->cause =
        "its queue pair has failed, its port has changed, or a faster one is up";
    report_failure(verbs, REASON_LINK_FAILED);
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

static void release(struct job *job)
{
    struct verbs_link *verbs = CONTAINER_OF(job, struct verbs_link, release);

    work_release(verbs);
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
    send_step(verbs, VERBS_CHOICE, &verbs->own.address);
    verbs->expected = 1U << VERBS_ANSWER;
    return REASON_NONE;
}

static enum reason start_probe(struct verbs_link *verbs)
{
    enum reason reason = queue_pair_start(&verbs->pair);

    if (reason)
        return reason;
    if (!link_of(verbs)->active) {
        send_step(verbs, VERBS_ANSWER, &verbs->own.address);
        verbs->expected = 1U << VERBS_TARGET | 1U << VERBS_CHOICE;
    }
    verbs->attempt.probe.arrived = &verbs->progressed;
    task_schedule(&verbs->progressed, DELAY_NONE);
    return REASON_NONE;
}

static enum reason start_over(struct verbs_link *verbs);

static const struct stage listing = {work_list, send_candidates};
static const struct stage choosing = {work_choose, send_choice};
static const struct stage answering = {work_answer, start_probe};
static const struct stage reaching = {work_reach, start_probe};
static const struct stage abandoning = {work_abandon, start_over};

static void stop_attempt(struct verbs_link *verbs)
{
    probe_close(&verbs->attempt.probe, &verbs->pair);
    queue_pair_stop(&verbs->pair);
}

static void abandon_attempt(struct verbs_link *verbs)
{
    stop_attempt(verbs);
    link_leave_context(link_of(verbs));
    verbs->has_abandoned = true;
    begin(verbs, &abandoning);
}

static enum reason start_over(struct verbs_link *verbs)
{
    queue_pair_close(&verbs->pair);
    verbs->attempt = (struct attempt){0};
    begin(verbs, link_of(verbs)->active ? &choosing : &answering);
    return REASON_NONE;
}

static void send_verdict(struct verbs_link *verbs)
{
    struct frame frame = {.type = FRAME_LINK,
                          .probe = {.step = VERBS_VERDICT, .wrong = verbs->attempt.probe.wrong}};

    link_send(link_of(verbs), &frame, -1);
    verbs->attempt.has_given_verdict = true;
}

static enum reason finish_probe(struct verbs_link *verbs)
{
    struct attempt *attempt = &verbs->attempt;

    if (!probe_judge(&attempt->probe, &verbs->pair, attempt->verdict))
        return REASON_GARBLED;
    probe_close(&attempt->probe, &verbs->pair);
    forget_candidates(verbs);
    link_ready(link_of(verbs));
    return REASON_NONE;
}

/* The device would take seconds to give up, which is too long while there is more to try. */
static void watch_probe(struct verbs_link *verbs)
{
    struct attempt *attempt = &verbs->attempt;
    enum probe_progress progress = probe_progress(&attempt->probe, &verbs->pair);
    bool has_smaller_mtu = min_u64(verbs->own.address.mtu, verbs->peers.address.mtu) > IBV_MTU_256;

    if (progress != attempt->progress || !attempt->progress_at)
        attempt->progress_at = clock_now();
    attempt->progress = progress;
    if ((progress == PROBE_UNANSWERED && verbs->is_guess &&
         !time_until(attempt->progress_at + 3 * SCHEDULING_TIME)) ||
        (progress == PROBE_HELD_UP && has_smaller_mtu &&
         !time_until(attempt->progress_at + 2 * transition_retry_period())))
        abandon_attempt(verbs);
    else
        task_schedule(&verbs->progressed, DELAY_20_MS);
}

static enum reason advance_probe(struct verbs_link *verbs)
{
    struct attempt *attempt = &verbs->attempt;
    struct link *link = link_of(verbs);

    if (!attempt->has_given_target) {
        struct frame frame = {.type = FRAME_LINK, .probe.step = VERBS_TARGET};
        enum reason reason = probe_open(&attempt->probe, &verbs->pair, &frame.probe.target);

        if (reason)
            return reason == REASON_PENDING ? REASON_NONE : reason;
        link_send(link, &frame, -1);
        attempt->has_given_target = true;
    }
    if (!attempt->peers_target.size)
        return REASON_NONE;
    if (!attempt->probe.first_request)
        probe_send(&attempt->probe, &verbs->pair, &attempt->peers_target);
    if (attempt->probe.is_complete && !attempt->has_given_verdict &&
        (!link->active || attempt->has_verdict))
        send_verdict(verbs);
    if (attempt->has_given_verdict && attempt->has_verdict)
        return finish_probe(verbs);
    if (link->active)
        watch_probe(verbs);
    return REASON_NONE;
}

static void follow_progress(struct task *task)
{
    struct verbs_link *verbs = CONTAINER_OF(task, struct verbs_link, progressed);
    struct link *link = link_of(verbs);
    enum reason reason = REASON_NONE;

    if (link->state == LINK_READY)
        rdma_link_resume(&verbs->pair.base);
    else if (queue_pair_has_started(&verbs->pair))
        reason = advance_probe(verbs);
    if (reason)
        link_fail(link, reason);
}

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

    verbs->control = (struct tuple){link->route->control->local, link->route->control->remote};
    verbs->user.on_outdated = on_outdated;
    verbs->work.run = work;
    verbs->release.run = release;
    verbs->worked.run = follow_work;
    verbs->resume.run = resume;
    verbs->failed.run = follow_failure;
    verbs->released.run = follow_release;
    verbs->progressed.run = follow_progress;
    verbs->candidates = heap_new(struct candidates);
    if (!verbs->candidates)
        link_fail(link, REASON_NO_RESOURCES);
    else if (link->active)
        verbs->expected = 1U << VERBS_CANDIDATE | 1U << VERBS_LAST_CANDIDATE;
    else
        begin(verbs, &listing);
}

static bool take_address(struct verbs_link *verbs, const struct frame *frame)
{
    struct link_end peers = {frame->verbs.address, frame->verbs.queue_pair,
                             frame->verbs.first_packet};

    if (peers.address.mtu < IBV_MTU_256 || peers.address.mtu > IBV_MTU_4096)
        return false;
    switch (frame->verbs.step) {
    case VERBS_CHOICE:
        if (frame->verbs.chosen >= verbs->candidates->count)
            return false;
        verbs->chosen = frame->verbs.chosen;
        verbs->peers = peers;
        if (queue_pair_has_started(&verbs->pair))
            abandon_attempt(verbs);
        else
            begin(verbs, &answering);
        return true;
    case VERBS_ANSWER:
        /* The address stays the one that was found to be within reach. */
        verbs->peers.address.mtu = peers.address.mtu;
        verbs->peers.address.needs_global_route = peers.address.needs_global_route;
        peers.address = verbs->peers.address;
        verbs->peers = peers;
        begin(verbs, &reaching);
        verbs->expected = 1U << VERBS_TARGET;
        return true;
    default:
        if (verbs->candidates->count == CANDIDATES_MAX)
            return false;
        verbs->candidates->each[verbs->candidates->count++] = peers.address;
        if (frame->verbs.step == VERBS_LAST_CANDIDATE)
            begin(verbs, &choosing);
        return true;
    }
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    struct verbs_link *verbs = (struct verbs_link *)link;
    unsigned step = frame->verbs.step;

    (void)passed;
    /* The verdict on an attempt that this end has abandoned may still come. */
    if (step > VERBS_VERDICT || !(verbs->expected & 1U << step))
        return step == VERBS_VERDICT && link->active && verbs->has_abandoned;
    if (step < VERBS_TARGET)
        return take_address(verbs, frame);
    verbs->expected ^= 1U << step;
    if (step == VERBS_TARGET) {
        verbs->attempt.peers_target = frame->probe.target;
        verbs->expected |= 1U << VERBS_VERDICT;
    } else {
        verbs->attempt.has_verdict = true;
        verbs->attempt.verdict = frame->probe.wrong;
    }
    follow_progress(&verbs->progressed);
    return true;
}

static void stop(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    stop_attempt(verbs);
    link->stopping = verbs->stage;
    if (link->stopping)
        job_submit(&verbs->release);
}

static void close_link(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    forget_candidates(verbs);
    queue_pair_close(&verbs->pair);
    task_cancel(&verbs->progressed);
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
    .keeps_links = true,
    .probe = devices_probe,
    .route_size = sizeof(struct verbs_route),
    .link = &link_operations,
    .lane = &rdma_lane_operations,
};
