#include "peer/peer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/counters.h"
#include "base/log.h"
#include "peer/pairing.h"
#include "peer/search.h"

#define GREETING_TIME (2 * SECONDS)
#define KEEP_IDLE_PEER (12 * SECONDS)

enum { GREETINGS_MAX = 16 };

static PER_PROCESS struct {
    struct peer *all;
    unsigned greeting; /* accepted, and not yet authenticated */
} peers;

struct peer *peer_first(void)
{
    return peers.all;
}

void peer_send(struct peer *peer, const struct frame *frame)
{
    control_send(&peer->channel, frame, -1);
}

void peer_touch(struct peer *peer)
{
    peer->deadline = deadline_after(KEEP_IDLE_PEER);
    DL_DELETE(peers.all, peer);
    DL_PREPEND(peers.all, peer);
    if (!peer->pairings)
        task_schedule(&peer->task, peer->state == PEER_GONE ? DELAY_NONE : DELAY_1_S);
}

enum reason peer_route(struct peer *peer, unsigned path, struct route **route)
{
    const struct transport *transport = transport_for(path);
    enum reason reason = REASON_NONE;

    if (!transport || transport->shares_memory != peer_is_local(peer) ||
        !settings_allow_transport(transport->path))
        return REASON_DISABLED;
    if (!peer->routes[path])
        reason = route_open(transport, &peer->control, &peer->routes[path]);
    *route = peer->routes[path];
    return reason;
}

static void set_state(struct peer *peer, enum peer_state state)
{
    if (peer->state == PEER_GREETING && !peer->channel.dialled)
        peers.greeting--;
    counter_add(peers, (state == PEER_OPEN) - (peer->state == PEER_OPEN));
    peer->state = state;
}

static void opened(struct control_channel *channel, uint64_t identity)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    log_debug("peer %" PRIx64 " has joined", identity);
    set_state(peer, PEER_OPEN);
    peer->identity = identity;
    peer_touch(peer);
    searches_meet(peer);
}

static void ended(struct control_channel *channel, enum departure departure, enum reason reason)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    if (peer->state == PEER_GONE)
        return;
    if (reason == REASON_PROTOCOL)
        log_warn("peer %" PRIx64 " broke the protocol", peer->identity);
    else
        log_debug("peer %" PRIx64 " has left: %s", peer->identity, reason_name(reason));
    if (peer->state == PEER_GREETING && reason != REASON_PEER_DIED)
        searches_miss(peer, reason);
    set_state(peer, PEER_GONE);
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
        if (peer->routes[path])
            route_drain(peer->routes[path]);
    pairings_lose_peer(peer, departure, reason);
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
        if (peer->routes[path])
            route_fail(peer->routes[path], REASON_PEER_DIED);
    control_close(channel);
    task_schedule(&peer->task, DELAY_NONE);
}

/* Without its memory file a route is of no use, and the peer will not send it again. */
static bool take_memory(struct peer *peer, const struct frame *frame, struct own_fd *passed)
{
    struct route *route = NULL;
    enum reason reason = peer_route(peer, frame->path, &route);

    if (!reason && !own_is_open(passed))
        reason = REASON_NO_DESCRIPTORS;
    if (!reason)
        return route_take_frame(route, frame, passed);
    searches_miss(peer, reason);
    ended(&peer->channel, DEPARTURE_EXPELLED, reason);
    return true;
}

static bool take_frame(struct control_channel *channel, const struct frame *frame,
                       struct own_fd *passed)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    switch (frame->type) {
    case FRAME_SEEK:
        searches_take_seek(peer, frame);
        return true;
    case FRAME_PAIR:
        return searches_take_pair(peer, frame);
    case FRAME_MEMORY:
        return take_memory(peer, frame, passed);
    case FRAME_LINK:
    case FRAME_LINK_FAILED:
        return frame->path < COUNT_OF(peer->routes) &&
               (!peer->routes[frame->path] ||
                route_take_frame(peer->routes[frame->path], frame, passed));
    default:
        return frame->type >= FRAME_CHANNEL && frame->type <= FRAME_WINDOW &&
               pairings_take_frame(peer, frame);
    }
}

static void send_for_transport(struct control *control, const struct frame *frame, int fd)
{
    control_send(&CONTAINER_OF(control, struct peer, control)->channel, frame, fd);
}

static void link_changed(struct control *control, struct link *link)
{
    pairings_follow_link(CONTAINER_OF(control, struct peer, control), link);
}

static void tend(struct task *task)
{
    struct peer *peer = CONTAINER_OF(task, struct peer, task);

    if (peer->pairings)
        return;
    if (peer->state == PEER_GONE) {
        for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
            if (peer->routes[path])
                route_close(peer->routes[path]);
        task_cancel(task);
        DL_DELETE(peers.all, peer);
        heap_delete(peer);
    } else if (time_until(peer->deadline)) {
        task_schedule(task, DELAY_1_S);
    } else {
        if (peer->state == PEER_GREETING && !peer->channel.dialled)
            counter_add(rejected, 1);
        ended(&peer->channel, DEPARTURE_EXITED, REASON_PEER_DIED);
    }
}

enum reason peer_add(struct own_fd *socket, const struct tuple *tuple, uint64_t identity)
{
    static const struct control_client client = {opened, take_frame, ended};
    bool dialled = identity;
    struct peer *peer = dialled || peers.greeting < GREETINGS_MAX ? heap_new(struct peer) : NULL;

    if (!peer)
        return REASON_NO_RESOURCES;
    peer->control = (struct control){send_for_transport, link_changed, .dialled = dialled};
    peer->channel.client = &client;
    peer->channel.sealed = tuple;
    peer->channel.dialled = dialled;
    peer->identity = identity;
    peer->user = tuple ? OWNER_UNKNOWN : locality_peer_user(own_fd(socket));
    if (tuple) {
        peer->channel.tuple = *tuple;
        peer->control.local = tuple->local;
    }
    own_transfer(&peer->channel.socket, socket);
    peer->deadline = deadline_after(GREETING_TIME);
    peer->task.run = tend;
    peers.greeting += !dialled;
    DL_APPEND(peers.all, peer);
    task_schedule(&peer->task, DELAY_1_S);

    enum reason reason = control_start(&peer->channel);
    if (reason)
        ended(&peer->channel, DEPARTURE_EXPELLED, reason);
    return reason;
}
