/*
 * A thread of the program's may hold a socket's lock while it waits for a disk or a page fault. So
 * the service thread never waits long for one: it keeps the socket's news, and comes back.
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
#include "socket/publish.h"
#include "socket/step.h"
#include "socket/switch.h"
#include "socket/window.h"
#include "util/clock.h"

/* An honest peer says far less about one connection without waiting for an answer. */
enum { NEWS_KEPT_MAX = 64 };

/* A call from src/peer. */
struct news {
    struct event event;
    struct frame frame;
    struct lane *lane;
    struct news *next;
};

static _Atomic enum reason forbidden;
static PER_PROCESS _Atomic int suspended;

static void yield_if_evicted(struct socket *socket)
{
    enum reason reason = socket->managed ? holders_want_tcp(socket_fd(socket)) : REASON_NONE;

    if (reason) {
        socket->claim = CLAIM_SHARED;
        socket_step(socket, EVENT_YIELD, .reason = reason);
    }
}

/* The evictor asks again until it is answered. */
static void evict(uint64_t inode)
{
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        if (load_relaxed(&socket->inode) == inode &&
            lock_take_within(&socket->lock, LOCK_PATIENCE)) {
            yield_if_evicted(socket);
            socket_unlock(socket);
        }
    }
}

static void take_lane(struct socket *socket, const struct news *news)
{
    enum reason obstacle = forbidden;
    enum reason reason = !obstacle && switch_is_off() ? REASON_SWITCHED_OFF : obstacle;

    if (!reason &&
        (!connection_wants_lane(&socket->connection) || !socket->descriptor.aliases || suspended))
        reason = REASON_ENDED;
    if (!reason)
        reason = holders_listen(evict);
    if (!reason)
        reason = socket_manage(socket, news->lane);
    if (obstacle || reason == REASON_SHARED)
        socket_step(socket, EVENT_TCP_ONLY, .reason = reason);
    socket_step(socket, EVENT_PAIRED, .reason = reason, .tentative = news->event.tentative);
    if (socket->kernel_watchers && socket->managed) {
        socket_update_watchers(socket);
        socket_update(socket);
    }
}

static void take_news(struct socket *socket, struct news *news)
{
    struct lane *lane = connection_is_reset(&socket->connection) ? NULL : socket_lane(socket);

    news->event.frame = &news->frame;
    if (news->event.type == EVENT_PAIRED)
        take_lane(socket, news);
    else if (news->event.type != EVENT_FRAME || news->frame.type < FRAME_WINDOW_WANTED ||
             is_unanswered(&socket->connection))
        socket_take_event(socket, &news->event);
    else if (lane &&
             (!lane->operations->take_frame || !lane->operations->take_frame(lane, &news->frame)))
        window_fail(socket, REASON_PROTOCOL);
}

static void take_kept_news(struct socket *socket)
{
    while (socket->news) {
        struct news *news = socket->news;

        socket->news = news->next;
        socket->has_news = socket->news;
        take_news(socket, news);
        heap_delete(news);
    }
}

static bool keep_news(struct socket *socket, const struct news *news)
{
    struct news *kept = NULL;
    unsigned count = 0;

    LL_COUNT(socket->news, kept, count);
    kept = count > NEWS_KEPT_MAX ? NULL : heap_new(struct news);
    if (kept) {
        *kept = *news;
        if (count == NEWS_KEPT_MAX)
            *kept = (struct news){.event = {EVENT_WINDOW_FAILED, .reason = REASON_PROTOCOL}};
        LL_APPEND(socket->news, kept);
        socket->has_news = true;
        task_schedule(&socket->owner.task, DELAY_2_MS);
    }
    return kept || count > NEWS_KEPT_MAX;
}

static void deliver(struct discovery *discovery, struct news *news)
{
    struct socket *socket = CONTAINER_OF(discovery, struct socket, discovery);

    if (socket->news || !lock_take_within(&socket->lock, LOCK_PATIENCE)) {
        if (keep_news(socket, news))
            return;
        socket_lock(socket); /* with no memory, waiting is better than losing the news */
    }
    take_kept_news(socket);
    take_news(socket, news);
    close_parked(socket);
    socket_unlock(socket);
}

static void on_report(struct discovery *discovery, enum reason reason)
{
    deliver(discovery, &(struct news){.event = {EVENT_SEARCH_NEWS, .reason = reason,
                                                .done = discovery->out_of_touch}});
}

static void on_suspicion(struct discovery *discovery, enum reason reason)
{
    deliver(discovery, &(struct news){.event = {EVENT_SUSPICION, .reason = reason}});
}

static void on_paired(struct discovery *discovery, struct lane *lane, bool tentative)
{
    deliver(discovery,
            &(struct news){.event = {EVENT_PAIRED, .tentative = tentative}, .lane = lane});
}

static void on_frame(struct discovery *discovery, const struct frame *frame)
{
    deliver(discovery, &(struct news){.event = {.type = EVENT_FRAME}, .frame = *frame});
}

static void on_peer_lost(struct discovery *discovery, enum peer_loss loss)
{
    deliver(discovery, &(struct news){.event = {EVENT_PEER_LOST, .loss = loss}});
}

static bool sweep(struct lane_owner *owner)
{
    struct socket *socket = CONTAINER_OF(owner, struct socket, owner);

    if (!lock_take_within(&socket->lock, LOCK_PATIENCE))
        return false;

    struct lane *lane = socket_lane(socket);
    if (lane) {
        bool was_short = lane->backlog.shortage || lane->backlog.spill;

        lane_poll(lane);
        window_refresh_credit(socket);

        enum reason reason = lane_sweep(lane, connection_spent(&socket->connection));
        if (reason)
            socket_step(socket, EVENT_HAND_BACK, .reason = reason);
        window_follow_sends(socket);
        if (was_short)
            socket_wake(socket);
    }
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
        socket_step(socket, EVENT_SEARCH_NEWS, .reason = REASON_ENDED);
        return false;
    }
    socket->record->tuple = discovery->tuple;
    if (!rules_permit(&settings.allow, &settings.deny, &discovery->tuple,
                      program_invocation_short_name)) {
        socket_step(socket, EVENT_TCP_ONLY, .reason = REASON_RULE);
        return false;
    }
    if (switch_is_off()) {
        socket_step(socket, EVENT_SEARCH_NEWS, .reason = REASON_SWITCHED_OFF);
        return false;
    }
    discovery->client = &client;
    discovery->connector = socket->connector;
    discovery->context = socket->context;
    discovery->node = socket->node;
    return true;
}

/* A connect that is under way, and a reader that waits for the upgrade, need the kernel's news. */
static void watch_plain_socket(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    bool wanted = socket->descriptor.aliases &&
                  (c->discovery.state == DISCOVERY_DUE || c->discovery.wait_until);

    if (!socket_watch(socket, wanted ? WATCH_ALL : WATCH_NOTHING))
        task_schedule(&socket->owner.task, DELAY_2_MS);
}

static void tick(struct task *task)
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
    take_kept_news(socket);
    if (socket_was_forked(socket) && socket->claim != CLAIM_SHARED)
        yield_if_evicted(socket);

    if (socket->connection.unseen.state)
        window_check_unseen_reads(socket);

    struct peer_work work = socket_tick(socket);
    if (work.release) {
        socket->lane = NULL;
        socket_publish_window(socket);
        discovery_stop(&socket->discovery, work.reason);
    }
    work.search = work.search && prepare_search(socket);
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
        socket->owner.task.run = tick;
    }
    socket->context = thread_context();
    socket->node = placement_current_node();
    return true;
}

bool background_prepare_early(struct socket *socket)
{
    return !forbidden && !suspended && involve_service(socket) && prepare_search(socket);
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
    socket_step(socket, EVENT_QUALIFIED, .reason = switch_start_service());
}

void background_begin(struct socket *socket, const struct sockaddr *remote)
{
    enum reason reason = settings.transports.count ? forbidden : REASON_DISABLED;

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

void background_forbid(enum reason reason)
{
    forbidden = reason;
}

void background_suspend(bool on)
{
    suspended += on ? 1 : -1;
}
