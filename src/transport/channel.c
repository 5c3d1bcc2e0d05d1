#include "transport/channel.h"

#include <limits.h>
#include <linux/futex.h>

#include "base/heap.h"
#include "base/real.h"
#include "transport/route.h"

/* The older slabs may have no room until other channels have been swept too. */
enum { MOVE_ATTEMPTS = 3 };

static void run_sweep(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, sweep);

    if (channel->owner)
        channel->owner->sweep(channel->owner);
}

enum reason channel_open(struct link *link, uint64_t connection, int node, struct frame *frame,
                         struct channel **channel)
{
    const struct transport *transport = link->route->transport;
    struct channel *made = heap_alloc(transport->channel->size);

    if (!made)
        return REASON_NO_RESOURCES;
    made->operations = transport->channel;
    made->shares_memory = transport->shares_memory;
    made->path = transport->path;
    made->link = link;
    made->connection = connection;
    made->sweep.run = run_sweep;

    enum reason reason = made->operations->open(made, node, frame);
    lock_take(&link->lock);
    if (!reason && !link_add_channel(link, made))
        reason = REASON_NO_RESOURCES;
    lock_release(&link->lock);
    if (reason) {
        channel_close(made);
        return reason;
    }
    frame->channel.slot = made->slot;
    *channel = made;
    return REASON_NONE;
}

void channel_set_owner(struct channel *channel, struct channel_owner *owner)
{
    lock_take(&channel->link->lock);
    channel->owner = owner;
    lock_release(&channel->link->lock);
}

void channel_close(struct channel *channel)
{
    lock_take(&channel->link->lock);
    if (channel->slot)
        link_remove_channel(channel->link, channel);
    lock_release(&channel->link->lock);
    task_cancel(&channel->sweep);
    channel->operations->close(channel);
    backlog_destroy(&channel->backlog);
    heap_free(channel, channel->operations->size);
}

void channel_send(struct channel *channel, struct frame *frame)
{
    struct control *control = channel->link->route->control;

    frame->id = channel->connection;
    control->send(control, frame, -1);
}

void channel_report(struct channel *channel, enum reason trouble)
{
    if (channel->trouble == REASON_PROTOCOL)
        return;
    channel->trouble = trouble;
    if (channel->owner)
        task_schedule(&channel->owner->task, DELAY_NONE);
}

void channel_want_sweep(struct channel *channel)
{
    if (channel->sweep_due)
        return;
    channel->sweep_due = true;
    task_schedule(&channel->sweep, DELAY_250_MS);
}

enum reason channel_sweep(struct channel *channel, uint64_t credited)
{
    struct backlog *backlog = &channel->backlog;
    uint64_t end = load_relaxed(&backlog->end);
    bool light = end - channel->end_at_sweep < backlog_held(backlog);
    bool still = end == channel->end_at_sweep && credited == channel->credited_at_sweep;
    bool starved = backlog->shortage && credited < backlog_writable_at(backlog);
    bool again = channel->operations->sweep && channel->operations->sweep(channel);

    channel->end_at_sweep = end;
    channel->credited_at_sweep = credited;
    if (starved && still)
        return backlog->shortage;
    if (backlog_held(backlog) > CHUNK_SIZE)
        channel->moves_left = MOVE_ATTEMPTS;
    if (!starved && (light || backlog->shortage))
        backlog_trim(backlog, credited);
    if (backlog_held(backlog) == CHUNK_SIZE && channel->moves_left) {
        channel->moves_left--;
        if (channel->operations->is_at_rest(channel))
            backlog_move(backlog);
    }

    channel->sweep_due = again || starved || channel->moves_left;
    if (channel->sweep_due)
        task_schedule(&channel->sweep, still && !again && backlog_held(backlog) > CHUNK_SIZE
                                           ? DELAY_1_S
                                           : DELAY_250_MS);
    return REASON_NONE;
}

void bell_ring(_Atomic uint32_t *bell)
{
    atomic_fetch_add(bell, BELL_RING);
    sys(SYS_futex, bell, FUTEX_WAKE, INT_MAX);
}
