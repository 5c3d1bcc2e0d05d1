/*
 * A thread of the program's may hold a socket's lock while it waits for a disk or a page fault. So
 * the service thread never waits long for one: it keeps the socket's events, and comes back.
 */
#include "socket/background.h"

#include <errno.h>

#include "config/settings.h"
#include "memory/containers.h"
#include "memory/placement.h"
#include "socket/account.h"
#include "socket/close.h"
#include "socket/early.h"
#include "socket/holders.h"
#include "socket/keepalive.h"
#include "socket/kernel.h"
#include "socket/off_switch.h"
#include "socket/publish.h"
#include "socket/step.h"
#include "socket/window.h"
#include "util/clock.h"

/* An honest peer says far less about one connection without waiting for an answer. */
enum { PENDING_EVENTS_MAX = 64 };

/* A call from src/peer. */
struct pending_event {
    struct event event;
    struct frame frame;
    struct lane *lane;
    struct pending_event *next;
};

static _Atomic enum reason tcp_only;
static PER_PROCESS _Atomic int suspended;

static void hand_back_if_asked(struct socket *socket)
{
    enum reason reason = socket->managed ? holders_want_tcp(socket_fd(socket)) : REASON_NONE;

    if (reason) {
        socket->claim = CLAIM_SHARED;
        socket_step(socket, EVENT_HAND_BACK_NOW, .reason = reason);
    }
}

/* The other holder asks again until it is answered. */
static void look_for_requests(uint64_t inode)
{
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        if (load_relaxed(&socket->inode) == inode &&
            lock_take_within(&socket->lock, LOCK_PATIENCE)) {
            hand_back_if_asked(socket);
            socket_unlock(socket);
        }
    }
}

static void take_lane(struct socket *socket, const struct pending_event *pending)
{
    enum reason obstacle = tcp_only;
    enum reason reason = !obstacle && off_switch_is_set() ? REASON_SWITCHED_OFF : obstacle;

    if (!reason &&
        (!connection_wants_lane(&socket->connection) || !socket->descriptor.aliases || suspended))
        reason = REASON_ENDED;
    if (!reason)
        reason = holders_listen(look_for_requests);
    if (!reason)
        reason = socket_manage(socket, pending->lane);
    if (obstacle || reason == REASON_SHARED)
        socket_step(socket, EVENT_TCP_ONLY, .reason = reason);
    socket_step(socket, EVENT_PAIRED, .reason = reason, .tentative = pending->event.tentative);
    if (socket->kernel_watchers && socket->managed) {
        socket_update_watchers(socket);
        socket_update(socket);
    }
}

static void take_event(struct socket *socket, struct pending_event *pending)
{
    pending->event.frame = &pending->frame;
    if (pending->event.type == EVENT_PAIRED)
        take_lane(socket, pending);
    else if (pending->event.type != EVENT_FRAME || pending->frame.type < FRAME_WINDOW_WANTED ||
             is_unanswered(&socket->connection))
        socket_take_event(socket, &pending->event);
    else if (socket_lane(socket) && !connection_is_reset(&socket->connection))
        window_take_frame(socket, &pending->frame);
}

static void take_pending_events(struct socket *socket)
{
    while (socket->pending_events) {
        struct pending_event *pending = socket->pending_events;

        socket->pending_events = pending->next;
        socket->has_pending_events = socket->pending_events;
        take_event(socket, pending);
        heap_delete(pending);
    }
}

static bool tells_consumed(const struct pending_event *pending)
{
    return pending && pending->event.type == EVENT_FRAME && pending->frame.type == FRAME_CONSUMED;
}

static bool keep_event(struct socket *socket, const struct pending_event *pending)
{
    struct pending_event *last = NULL;
    unsigned count = 0;

    for (struct pending_event *each = socket->pending_events; each; each = each->next, count++)
        last = each;
    /* A reader that is leaving tells of each read, and only the last of them counts. */
    if (tells_consumed(last) && tells_consumed(pending)) {
        last->frame = pending->frame;
        return true;
    }

    struct pending_event *kept = count > PENDING_EVENTS_MAX ? NULL : heap_new(struct pending_event);
    if (kept) {
        *kept = *pending;
        if (count == PENDING_EVENTS_MAX)
            *kept =
                (struct pending_event){.event = {EVENT_WINDOW_FAILED, .reason = REASON_PROTOCOL}};
        LL_APPEND(socket->pending_events, kept);
        socket->has_pending_events = true;
        task_schedule(&socket->owner.task, DELAY_2_MS);
    }
    return kept || count > PENDING_EVENTS_MAX;
}

static void deliver(struct discovery *discovery, struct pending_event *pending)
{
    struct socket *socket = CONTAINER_OF(discovery, struct socket, discovery);

    if (socket->pending_events || !lock_take_within(&socket->lock, LOCK_PATIENCE)) {
        if (keep_event(socket, pending))
            return;
        socket_lock(socket); /* with no memory, waiting is better than losing the event */
    }
    take_pending_events(socket);
    take_event(socket, pending);
    close_parked(socket);
    socket_unlock(socket);
}

static void on_report(struct discovery *discovery, enum reason reason)
{
    deliver(discovery, &(struct pending_event){.event = {EVENT_SEARCH_RESULT, .reason = reason,
                                                         .done = discovery->out_of_touch}});
}

static void on_suspicion(struct discovery *discovery, enum reason reason)
{
    deliver(discovery, &(struct pending_event){.event = {EVENT_SUSPICION, .reason = reason}});
}

static void on_paired(struct discovery *discovery, struct lane *lane, bool tentative)
{
    deliver(discovery,
            &(struct pending_event){.event = {EVENT_PAIRED, .tentative = tentative}, .lane = lane});
}

static void on_frame(struct discovery *discovery, const struct frame *frame)
{
    deliver(discovery, &(struct pending_event){.event = {.type = EVENT_FRAME}, .frame = *frame});
}

static void on_peer_lost(struct discovery *discovery, enum peer_loss loss)
{
    deliver(discovery, &(struct pending_event){.event = {EVENT_PEER_LOST, .loss = loss}});
}

static bool sweep(struct lane_owner *owner)
{
    struct socket *socket = CONTAINER_OF(owner, struct socket, owner);

    if (!lock_take_within(&socket->lock, LOCK_PATIENCE))
        return false;

    if (socket_lane(socket))
        window_sweep(socket);
    socket_unlock(socket);
    return true;
}

/* Whether the search may go ahead. */
static bool prepare_search(struct socket *socket)
{
    static const struct discovery_client client = {on_report, on_suspicion, on_paired, on_frame,
                                                   on_peer_lost};
    struct discovery *discovery = &socket->discovery;

    if (!discovery->search && !socket->early.has_tuple &&
        !kernel_tuple(socket_fd(socket), &discovery->tuple)) {
        socket_step(socket, EVENT_SEARCH_RESULT, .reason = REASON_ENDED);
        return false;
    }
    socket->record->tuple = discovery->tuple;
    if (!rules_permit(&settings.allow, &settings.deny, &discovery->tuple,
                      program_invocation_short_name)) {
        socket_step(socket, EVENT_TCP_ONLY, .reason = REASON_RULE);
        return false;
    }
    if (off_switch_is_set()) {
        socket_step(socket, EVENT_SEARCH_RESULT, .reason = REASON_SWITCHED_OFF);
        return false;
    }
    discovery->client = &client;
    discovery->connector = socket->connector;
    discovery->context = socket->context;
    discovery->node = socket->node;
    return true;
}

/* A connect that is under way, and a reader that waits for the upgrade, need the kernel's events.
 */
static void watch_plain_socket(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    bool wanted = socket->descriptor.aliases &&
                  (c->discovery.state == DISCOVERY_DUE || c->discovery.wait_until);

    if (!socket_watch(socket, wanted ? WATCH_ALL : WATCH_NOTHING))
        task_schedule(&socket->owner.task, DELAY_2_MS);
}

static void on_timer(struct task *task)
{
    struct socket *socket = CONTAINER_OF(task, struct socket, owner.task);

    if (!lock_take_within(&socket->lock, LOCK_PATIENCE)) {
        task_schedule(task, socket->was_busy ? DELAY_20_MS : DELAY_2_MS);
        socket->was_busy = true;
        return;
    }
    socket->was_busy = false;
    if (socket->phase == PHASE_FREE) {
        socket_unlock(socket);
        return;
    }
    take_pending_events(socket);
    if (socket_was_forked(socket) && socket->claim != CLAIM_SHARED)
        hand_back_if_asked(socket);

    if (socket->connection.unseen.state)
        window_check_unseen_reads(socket);

    struct peer_work work = socket_run_timer(socket);
    if (work.release) {
        socket->lane = NULL;
        socket_publish_window(socket);
        discovery_stop(&socket->discovery, work.reason);
    }
    work.search = work.search && prepare_search(socket);
    if (work.search)
        socket->discovery.is_worth_a_link = payoff_covers_link(
            &socket->discovery, (struct traffic){socket->connection.discovery.bytes,
                                                 socket->connection.discovery.calls});
    if (!socket->managed)
        watch_plain_socket(socket);
    close_parked(socket);
    socket_leave(socket);
    if (work.search)
        discovery_start(&socket->discovery);
}

/* False if the socket is past upgrading. */
static bool involve_service(struct socket *socket)
{
    if (socket->connection.tcp_only || socket->phase != PHASE_CONNECTED ||
        !socket->descriptor.aliases)
        return false;
    if (!socket->owner.task.run) {
        socket->owner.sweep = sweep;
        socket->owner.task.run = on_timer;
    }
    socket->context = thread_number();
    socket->node = placement_current_node();
    return true;
}

bool background_prepare_early(struct socket *socket)
{
    return !tcp_only && !suspended && involve_service(socket) && prepare_search(socket);
}

void background_qualify(struct socket *socket)
{
    if (!involve_service(socket))
        return;
    if (settings.estimate) {
        socket_step(socket, EVENT_QUALIFIED, .reason = account_estimate(socket));
        return;
    }
    /* A burst waits on TCP, where it moves, and tries again with its next calls. */
    if (service_is_behind() && socket->connection.discovery.calls &&
        socket->connection.discovery.state == DISCOVERY_IDLE) {
        socket_step(socket, EVENT_POSTPONED, .reason = REASON_SEARCHING);
        return;
    }
    early_note_search(socket);
    /* A one-shot registration may have been spent since the last look. */
    if (socket->managed && socket->kernel_watchers) {
        socket_update_watchers(socket);
        socket_update(socket);
    }
    socket_step(socket, EVENT_QUALIFIED, .reason = off_switch_start_service());
}

void background_begin(struct socket *socket, const struct sockaddr *remote)
{
    enum reason reason = settings.transports.count ? tcp_only : REASON_DISABLED;

    socket->phase = PHASE_CONNECTED;
    account_open(socket, remote);
    socket_step(socket, EVENT_CONNECTED, .reason = reason, .count = settings.after,
                .time = deadline_after(settings.wait_ms * MILLISECONDS));
    early_begin_looking(socket);
    if (!socket->connection.discovery.next_calls)
        background_qualify(socket);
}

/* It would need a thread, a peer and a link for this one connection, which few are worth. */
void background_begin_in_child(struct socket *socket)
{
    background_begin(socket, NULL);
    if (!service_is_running() && settings.after && !settings.wait_ms && !settings.estimate)
        socket_step(socket, EVENT_POSTPONED, .count = 1);
}

void background_stay_on_tcp(enum reason reason)
{
    tcp_only = reason;
}

void background_suspend(bool on)
{
    suspended += on ? 1 : -1;
}
