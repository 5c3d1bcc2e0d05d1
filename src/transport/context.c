#include "transport/context.h"

#include <sys/epoll.h>

#include "memory/containers.h"
#include "transport/link.h"
#include "transport/waiter.h"

/*
 * While the program's threads drain a context this often in WAKE_TIME, a leader would be woken for
 * what they are about to find. The service thread then only checks that they have not stopped.
 */
enum { BUSY_DRAINS = 16 };

/* A leader whose own lanes are idle makes way for a thread that has traffic. */
enum { RINGS_FOR_OTHERS_MAX = 2 };

static bool has_doorbell(const struct context *context)
{
    return context->works && context->operations->arm;
}

/* Arming comes first, so that an event is either found now or rings the doorbell. */
static void drain_for_leader(struct context *context)
{
    if (context->leader && has_doorbell(context))
        context->operations->arm(context, true);
    context_drain_locked(context);
}

static void empty_doorbell(struct context *context)
{
    if (has_doorbell(context))
        context->operations->acknowledge(context);
}

void context_drain(struct context *context)
{
    /* Events that the caller has seen must be delivered on return. Otherwise one poller will do. */
    if (context->operations->has_events)
        lock_take(&context->lock);
    else if (!lock_try(&context->lock))
        return;
    context_drain_locked(context);
    lock_release(&context->lock);
}

void context_acknowledge(struct context *context)
{
    lock_take(&context->lock);
    empty_doorbell(context);
    drain_for_leader(context);
    lock_release(&context->lock);
}

static bool is_busy(struct context *context)
{
    uint64_t now = clock_now();

    if (now >= context->period_end) {
        uint64_t periods = 1 + (now - context->period_end) / WAKE_TIME;

        context->was_busy = context->drains >= periods * BUSY_DRAINS;
        context->drains = 0;
        context->period_end = now + WAKE_TIME;
    }
    return context->was_busy;
}

static bool is_awaited(const struct context *context)
{
    return context->members || context->delegations;
}

static void serve(struct own_fd *doorbell);

static void set_leader(struct context *context, enum leader leader)
{
    if (context->leader == LEADER_SERVICE)
        service_watch(&context->doorbell, 0, NULL);
    if (leader == LEADER_SERVICE && service_watch(&context->doorbell, EPOLLIN, serve) < 0) {
        context_report(context, REASON_NO_RESOURCES);
        leader = LEADER_NONE;
    }
    context->leader = leader;
    if (has_doorbell(context))
        context->operations->arm(context, leader);
}

/* Events that nobody awaits can be late, so the service thread leads only a quiet context for them.
 */
static void find_leader(struct context *context)
{
    enum delay delay = is_awaited(context) ? DELAY_2_MS : DELAY_250_MS;

    if (context->leader || !has_doorbell(context))
        return;
    if (is_awaited(context) && !is_busy(context)) {
        set_leader(context, LEADER_SERVICE);
    } else if (!context->check_within || delay < context->check_within) {
        context->check_within = delay;
        task_schedule(&context->check, delay);
    }
}

static void resign(struct context *context)
{
    set_leader(context, LEADER_NONE);
    find_leader(context);
    if (context->leader)
        context_drain_locked(context);
}

static void serve(struct own_fd *doorbell)
{
    struct context *context = CONTAINER_OF(doorbell, struct context, doorbell);

    lock_take(&context->lock);
    if (context->leader == LEADER_SERVICE) {
        empty_doorbell(context);
        if (!is_awaited(context) || is_busy(context))
            resign(context);
        drain_for_leader(context);
    }
    lock_release(&context->lock);
}

static void check(struct task *task)
{
    struct context *context = CONTAINER_OF(task, struct context, check);

    lock_take(&context->lock);
    bool was_prompt = context->check_within == DELAY_2_MS;
    context->check_within = DELAY_NONE;
    if (!context->leader && has_doorbell(context)) {
        if (was_prompt || is_awaited(context))
            find_leader(context);
        else
            set_leader(context, LEADER_SERVICE);
        context_drain_locked(context);
    }
    lock_release(&context->lock);
}

bool context_join(struct context_member *member)
{
    struct context *context = member->context;

    lock_take(&context->lock);
    bool joins = has_doorbell(context);
    if (joins) {
        DL_APPEND(context->members, member);
        member->leads = context->leader != LEADER_MEMBER;
        if (member->leads)
            set_leader(context, LEADER_MEMBER);
        context_drain_locked(context);
    }
    lock_release(&context->lock);
    return joins;
}

void context_leave(struct context_member *member)
{
    struct context *context = member->context;

    lock_take(&context->lock);
    DL_DELETE(context->members, member);
    if (member->leads)
        resign(context);
    lock_release(&context->lock);
}

/* It does not arm yet, since the event is most likely the leader's own. */
void context_take_ring(struct context_member *member)
{
    struct context *context = member->context;

    lock_take(&context->lock);
    empty_doorbell(context);
    context_drain_locked(context);
    lock_release(&context->lock);
}

void context_stay(struct context_member *member)
{
    struct context *context = member->context;

    lock_take(&context->lock);
    member->rings_for_others += member->prev != member;
    member->leads = member->rings_for_others < RINGS_FOR_OTHERS_MAX;
    if (member->leads)
        drain_for_leader(context);
    else
        resign(context);
    lock_release(&context->lock);
}

void context_delegate_locked(struct context *context)
{
    context->delegations++;
    find_leader(context);
}

void context_delegate(struct context *context)
{
    lock_take(&context->lock);
    context_delegate_locked(context);
    context_drain_locked(context);
    lock_release(&context->lock);
}

void context_undelegate(struct context *context)
{
    lock_take(&context->lock);
    context->delegations--;
    lock_release(&context->lock);
}

void context_report(struct context *context, enum reason trouble)
{
    for (struct link *link = context->links; link; link = link->next_in_context)
        link_report(link, trouble);
}

void context_start(struct context *context)
{
    lock_take(&context->lock);
    context->works = true;
    context->check.run = check;
    find_leader(context);
    lock_release(&context->lock);
}

/*
 * The leader must be out of ppoll before the doorbell is closed. The kernel holds a file while it
 * polls it, and the last holder would wait for any socket that a peer has passed in it.
 */
void context_stop(struct context *context)
{
    lock_take(&context->lock);
    context_drain_locked(context);
    context->works = false;
    if (context->leader == LEADER_SERVICE)
        set_leader(context, LEADER_NONE);
    for (uint64_t began = clock_now(); context->members; lock_take(&context->lock)) {
        for (struct context_member *each = context->members; each; each = each->next)
            waiter_wake(each->waiter);
        lock_release(&context->lock);
        wake_pending();
        thread_nap(nap_after(began));
    }
    lock_release(&context->lock);
}

void context_close(struct context *context)
{
    task_cancel(&context->check);
    service_close(&context->doorbell);
}
