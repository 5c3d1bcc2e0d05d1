#include "transport/context.h"

#include <sys/epoll.h>

#include "memory/containers.h"
#include "transport/link.h"

/* After this many wake-ups between which another thread has waited, the service thread pauses. */
enum { SHARED_WAKES_MAX = 8 };

/* Arming comes first, so that news is either found now or rings the doorbell. */
static void arm_and_drain(struct context *context)
{
    if (!context->works)
        return;
    context->operations->arm(context, context->sleepers > 0);
    context_drain_locked(context);
}

void context_drain(struct context *context)
{
    /* News that the caller has seen must be delivered on return. Otherwise one poller will do. */
    if (context->operations->has_news)
        lock_take(&context->lock);
    else if (!lock_try(&context->lock))
        return;
    context_drain_locked(context);
    lock_release(&context->lock);
}

void context_begin_sleep(struct context *context)
{
    lock_take(&context->lock);
    context->sleepers++;
    context_note_waiter(context);
    arm_and_drain(context);
    lock_release(&context->lock);
}

void context_end_sleep(struct context *context)
{
    lock_take(&context->lock);
    if (--context->sleepers == 0 && context->works)
        context->operations->arm(context, false);
    lock_release(&context->lock);
}

static void acknowledge(struct context *context)
{
    if (context->works)
        context->operations->acknowledge(context);
    arm_and_drain(context);
}

void context_acknowledge(struct context *context)
{
    lock_take(&context->lock);
    acknowledge(context);
    lock_release(&context->lock);
}

static void stop_serving(struct context *context)
{
    if (!context->served)
        return;
    context->served = false;
    context->sleepers--;
    service_watch(&context->doorbell, 0, NULL);
}

static bool has_had_waiter(struct context *context)
{
    return atomic_exchange_explicit(&context->had_waiter, false, memory_order_relaxed);
}

/* Leaving only when woken with nothing to do saves two system calls for every delegation. */
static void serve(struct own_fd *doorbell)
{
    struct context *context = CONTAINER_OF(doorbell, struct context, doorbell);

    lock_take(&context->lock);
    context->shared_wakes = has_had_waiter(context) ? context->shared_wakes + 1 : 0;
    if (!context->delegations || context->shared_wakes >= SHARED_WAKES_MAX)
        stop_serving(context);
    if (context->delegations && !context->served)
        task_schedule(&context->pause, DELAY_2_MS);
    acknowledge(context);
    lock_release(&context->lock);
}

static void start_serving(struct context *context)
{
    context->shared_wakes = 0;
    if (context->served || !context->works)
        return;
    if (service_watch(&context->doorbell, EPOLLIN, serve) < 0) {
        context_report(context, REASON_NO_RESOURCES);
        return;
    }
    context->served = true;
    context->sleepers++;
    context->operations->arm(context, true);
}

/*
 * One stalled lane or sleeping reader would otherwise cost a wake-up for every message of every
 * other peer. The waiting thread handles their news too, and this covers for it when it stops.
 */
static void continue_pause(struct task *task)
{
    struct context *context = CONTAINER_OF(task, struct context, pause);

    lock_take(&context->lock);
    if (context->delegations && !context->served && context->works) {
        if (has_had_waiter(context))
            task_schedule(task, DELAY_2_MS);
        else
            start_serving(context);
        arm_and_drain(context);
    }
    lock_release(&context->lock);
}

void context_delegate_locked(struct context *context)
{
    context->delegations++;
    start_serving(context);
}

void context_delegate(struct context *context)
{
    lock_take(&context->lock);
    context_delegate_locked(context);
    arm_and_drain(context);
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

bool context_add_holder(struct context *context, struct doorbell_holder *holder)
{
    if (context->works)
        DL_APPEND(context->holders, holder);
    return context->works;
}

void context_remove_holder(struct context *context, struct doorbell_holder *holder)
{
    if (!holder->prev)
        return;
    holder->let_go(holder);
    DL_DELETE(context->holders, holder);
    holder->prev = NULL;
}

void context_start(struct context *context)
{
    lock_take(&context->lock);
    context->works = true;
    context->pause.run = continue_pause;
    lock_release(&context->lock);
}

void context_stop(struct context *context)
{
    lock_take(&context->lock);
    context_drain_locked(context);
    stop_serving(context);
    context->works = false;
    while (context->holders)
        context_remove_holder(context, context->holders);
    lock_release(&context->lock);
}

void context_close(struct context *context)
{
    task_cancel(&context->pause);
    service_close(&context->doorbell);
}
