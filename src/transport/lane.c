#include "transport/lane.h"

#include "memory/budget.h"
#include "memory/heap.h"
#include "transport/route.h"

/* Long enough for other lanes to return what they have finished with. */
enum { REFUSED_SWEEPS_MAX = 4 };

static void run_sweep(struct task *task)
{
    struct lane *lane = CONTAINER_OF(task, struct lane, sweep);

    if (lane->owner && !lane->owner->sweep(lane->owner))
        task_schedule(task, DELAY_20_MS);
}

/* The owner's sweep is the way to the socket's lock, and to the writers that wait for room. */
static void resume(struct task *task)
{
    struct lane *lane = CONTAINER_OF(task, struct lane, resume);

    lane->resuming = true;
    if (lane->owner && !lane->owner->sweep(lane->owner))
        task_schedule(task, DELAY_2_MS);
    lane->resuming = false;
}

enum reason lane_open(struct link *link, uint64_t connection, int node, struct frame *frame,
                      struct lane **lane)
{
    const struct transport *transport = link->route->transport;
    struct lane *made = heap_alloc(transport->lane->size);

    if (!made)
        return REASON_NO_RESOURCES;
    made->operations = transport->lane;
    made->shares_memory = transport->shares_memory;
    made->path = transport->path;
    made->link = link;
    made->connection = connection;
    made->sweep.run = run_sweep;
    made->resume.run = resume;

    enum reason reason = made->operations->open(made, node, frame);
    link_lock(link);
    if (!reason && !link_add_lane(link, made))
        reason = REASON_NO_RESOURCES;
    link_unlock(link);
    if (reason) {
        lane_close(made);
        return reason;
    }
    frame->lane.slot = made->slot;
    *lane = made;
    return REASON_NONE;
}

enum reason lane_connect(struct lane *lane, const struct frame *frame)
{
    if (!frame->lane.slot || frame->lane.slot >= LINK_SLOTS)
        return REASON_PROTOCOL;
    return lane->operations->connect(lane, frame);
}

void lane_set_owner(struct lane *lane, struct lane_owner *owner)
{
    link_lock(lane->link);
    lane->owner = owner;
    link_unlock(lane->link);
}

void lane_close(struct lane *lane)
{
    link_lock(lane->link);
    if (lane->slot)
        link_remove_lane(lane->link, lane);
    link_unlock(lane->link);
    task_cancel(&lane->sweep);
    lane->operations->close(lane);
    task_cancel(&lane->resume);
    backlog_destroy(&lane->backlog);
    heap_free(lane, lane->operations->size);
}

static struct control *control_of(const struct lane *lane)
{
    return lane->link->route->control;
}

void lane_send(struct lane *lane, struct frame *frame)
{
    frame->id = lane->connection;
    control_of(lane)->send(control_of(lane), frame, -1);
}

uint64_t lane_cut(const struct lane *lane)
{
    return control_of(lane)->cut;
}

bool lane_frames_delivered(const struct lane *lane)
{
    return control_of(lane)->has_delivered(control_of(lane));
}

bool lane_frames_waiting(const struct lane *lane)
{
    return control_of(lane)->has_input(control_of(lane));
}

void lane_report(struct lane *lane, enum reason trouble)
{
    if (lane->trouble == REASON_PROTOCOL)
        return;
    lane->trouble = trouble;
    if (lane->owner)
        task_schedule(&lane->owner->task, DELAY_NONE);
}

void lane_want_sweep(struct lane *lane)
{
    if (lane->sweep_due)
        return;
    lane->sweep_due = true;
    task_schedule(&lane->sweep, DELAY_250_MS);
}

static enum reason count_refusals(struct lane *lane, bool refused)
{
    enum reason reason = lane->window_refusal;

    if (refused && backlog_held(&lane->backlog) < WINDOW_USEFUL)
        reason = lane->backlog.shortage;
    lane->window_refusal = REASON_NONE;
    if (reason == REASON_MEMLOCK)
        budget_read_limit();
    if (reason)
        lane->refused_sweeps++;
    else if (lane->refused_sweeps)
        lane->refused_sweeps--;
    return lane->refused_sweeps >= REFUSED_SWEEPS_MAX ? reason : REASON_NONE;
}

enum reason lane_sweep(struct lane *lane, uint64_t credited)
{
    struct backlog *backlog = &lane->backlog;

    if (lane->resuming) {
        lane->operations->resume(lane);
        return REASON_NONE;
    }

    uint64_t end = load_relaxed(&backlog->end);
    bool light = end - lane->end_at_sweep < backlog_held(backlog);
    bool still = end == lane->end_at_sweep && credited == lane->credited_at_sweep;
    bool refused = backlog->shortage;
    bool starved = refused && credited < backlog_writable_at(backlog);
    bool again = lane->operations->sweep && lane->operations->sweep(lane);

    lane->end_at_sweep = end;
    lane->credited_at_sweep = credited;

    /* The sweeps go on during a hand-back, since its reader can skip only what has landed. */
    enum reason reason = starved && still ? backlog->shortage : count_refusals(lane, refused);
    if (!starved && light)
        backlog_trim(backlog, credited);
    if (!starved)
        backlog_forget_shortage(backlog);
    if (backlog->own_is_spare && backlog->borrowed == CHUNK_SIZE &&
        lane->operations->is_at_rest(lane))
        backlog_move_home(backlog);

    again |= starved || lane->refused_sweeps;
    lane->sweep_due = again || backlog->borrowed;
    if (lane->sweep_due)
        task_schedule(&lane->sweep, still && !again ? DELAY_1_S : DELAY_250_MS);
    return reason;
}

/* Sequentially consistent: either the caller then sees the event, or its bringer sees this. */
static uint32_t ask(struct lane *lane, enum side side, uint32_t way)
{
    if (side == FOR_ROOM && lane->shares_memory)
        atomic_store(lane->writable_at, backlog_writable_at(&lane->backlog));
    return atomic_fetch_or(&lane->wakes[side].word, way) | way;
}

uint32_t lane_listen_on_futex(struct lane *lane, enum side side)
{
    return ask(lane, side, WAKE_BY_FUTEX);
}

void lane_stop_ringing(struct lane *lane, unsigned *ringing)
{
    for (enum side side = 0; side < SIDES; side++)
        if (*ringing & 1U << side)
            store_release(&lane->wakes[side].doorbell, 0);
    *ringing = 0;
}

/* A request has room for one doorbell, so a second waiter must go by the link. */
static bool claim_requests(struct lane *lane, unsigned sides, uint64_t doorbell, unsigned *ringing)
{
    if (!doorbell || !lane->shares_memory || !control_of(lane)->shares_network)
        return false;
    for (enum side side = 0; side < SIDES; side++) {
        if (!(sides & ~*ringing & 1U << side))
            continue;
        if (!atomic_compare_exchange_strong(&lane->wakes[side].doorbell, &(uint64_t){0}, doorbell))
            return false;
        *ringing |= 1U << side;
    }
    return true;
}

bool lane_listen(struct lane *lane, unsigned sides, uint64_t doorbell, unsigned *ringing)
{
    bool is_direct = claim_requests(lane, sides, doorbell, ringing);

    for (enum side side = 0; side < SIDES; side++)
        if (sides & 1U << side)
            ask(lane, side, is_direct ? WAKE_BY_DOORBELL : WAKE_BY_LINK);
    return is_direct;
}
