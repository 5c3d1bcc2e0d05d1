#include "peer/peer.h"

#include <inttypes.h>
#include <string.h>

#include "memory/containers.h"
#include "peer/pairing.h"
#include "peer/search.h"
#include "runtime/log.h"
#include "stats/counters.h"
#include "util/clock.h"

static PER_PROCESS struct {
    struct peer *all;
    unsigned greeting; /* accepted, and not yet authenticated */
    _Atomic unsigned count;
    _Atomic int leaving;
    struct task leave;
} peers;

struct peer *peer_first(void)
{
    return peers.all;
}

struct peer *peer_find(uint64_t identity)
{
    struct peer *peer = identity ? peers.all : NULL;

    while (peer && (peer->identity != identity || peer->state != PEER_OPEN))
        peer = peer->next;
    return peer;
}

void peer_send(struct peer *peer, const struct frame *frame)
{
    control_send(&peer->channel, frame, -1);
}

void peer_touch(struct peer *peer)
{
    if (peer->state != PEER_GONE)
        peer->deadline = deadline_after(IDLE_TIME + HANDSHAKE_TIME);
    DL_DELETE(peers.all, peer);
    DL_PREPEND(peers.all, peer);
    if (!peer->pairings)
        task_schedule(&peer->task,
                      peer->state == PEER_GONE || peers.leaving ? DELAY_NONE : DELAY_1_S);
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

static bool is_counted(enum peer_state state)
{
    return state == PEER_OPEN || state == PEER_CUT;
}

static void set_state(struct peer *peer, enum peer_state state)
{
    if (peer->state == PEER_GREETING && !peer->channel.dialled)
        peers.greeting--;
    counter_add(peers, is_counted(state) - is_counted(peer->state));
    peer->state = state;
    peer->control.cut =
        state != PEER_CUT ? 0 : clock_now() + (peer->cut_by_reset ? 0 : SILENCE_TIME);
}

/* Gives up all but the control channel. */
static void lose(struct peer *peer, enum peer_loss loss, enum reason reason)
{
    if (reason == REASON_PROTOCOL)
        log_warn("peer %" PRIx64 " broke the protocol", peer->identity);
    else if (!peer->channel.succeeds)
        log_debug("peer %" PRIx64 " has left: %s", peer->identity, reason_name(reason));
    if (peer->state == PEER_GREETING && reason != REASON_PEER_DIED)
        searches_miss(peer, reason);
    set_state(peer, PEER_GONE);
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
        if (peer->routes[path])
            route_drain(peer->routes[path]);
    pairings_lose_peer(peer, loss, reason);
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
        if (peer->routes[path])
            route_fail(peer->routes[path], REASON_PEER_DIED);
    task_schedule(&peer->task, DELAY_NONE);
}

static void ended(struct control_channel *channel, enum peer_loss loss, enum reason reason)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    if (peer->state != PEER_GONE)
        lose(peer, loss, reason);
    control_close(channel);
    redial_close(peer);
    peer->deadline = 0;
    task_schedule(&peer->task, DELAY_NONE);
}

static bool succeeds(const struct peer *successor, const struct peer *peer)
{
    return successor->channel.succeeds == peer->channel.name &&
           successor->channel.dialled == peer->channel.dialled &&
           successor->identity == peer->identity &&
           tuple_same_addresses(&peer->channel.tuple, &successor->channel.tuple);
}

bool peer_has_successor(const struct peer *peer)
{
    for (const struct peer *other = peers.all; other; other = other->next)
        if (other->state == PEER_GREETING && succeeds(other, peer))
            return true;
    return peer->channel.stage == CONTROL_RESUMING;
}

bool peers_await(const struct tuple *tuple)
{
    for (const struct peer *peer = peers.all; peer; peer = peer->next)
        if (peer->channel.holding && !peer->channel.dialled &&
            tuple_same_addresses(&peer->channel.tuple, tuple))
            return true;
    return false;
}

static struct control_channel *predecessor(struct control_channel *channel)
{
    struct peer *successor = CONTAINER_OF(channel, struct peer, channel);

    successor->identity = channel->identity;
    for (struct peer *peer = peers.all; peer; peer = peer->next)
        if (peer->channel.holding && succeeds(successor, peer))
            return &peer->channel;
    return NULL;
}

/* A name can be copied, so it must be the channel whose keys the successor has proved. */
static void pass_on_socket(struct control_channel *successor)
{
    struct control_channel *channel = predecessor(successor);

    if (channel &&
        memcmp(&channel->request.keys, &successor->request.keys, sizeof(struct keys)) == 0)
        control_resume(channel, successor);
    ended(successor, PEER_LOSS_EXITED, REASON_PEER_DIED);
}

static void opened(struct control_channel *channel, uint64_t identity)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    peer->identity = identity;
    if (channel->succeeds) {
        pass_on_socket(channel);
        return;
    }
    log_debug("peer %" PRIx64 " has joined", identity);
    set_state(peer, PEER_OPEN);
    peer_touch(peer);
    searches_meet(peer);
}

static void cut(struct control_channel *channel, bool by_reset)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    redial_start(peer);
    if (peer->state != PEER_OPEN)
        return;
    log_debug("the control channel to peer %" PRIx64 " is cut", peer->identity);
    peer->cut_by_reset = by_reset;
    set_state(peer, PEER_CUT);
    for (const struct pairing *pairing = peer->pairings; pairing; pairing = pairing->hh.next)
        if (pairing->lane && pairing->lane->owner)
            task_schedule(&pairing->lane->owner->task, DELAY_NONE);
    task_schedule(&peer->task, DELAY_NONE);
}

static void resumed(struct control_channel *channel)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    log_debug("the control channel to peer %" PRIx64 " has resumed", peer->identity);
    redial_stop(peer);
    if (peer->state == PEER_GONE) {
        peer->deadline = deadline_after(DELIVERY_TIME); /* for its last frames to leave */
        return;
    }
    set_state(peer, PEER_OPEN);
    peer_touch(peer);
    searches_meet(peer);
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
    ended(&peer->channel, PEER_LOSS_EXPELLED, reason);
    return true;
}

static bool take_frame(struct control_channel *channel, const struct frame *frame,
                       struct own_fd *passed)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);

    /* This release knows no optional frame. */
    if (frame->type & FRAME_OPTIONAL || peer->state == PEER_GONE)
        return true;
    switch (frame->type) {
    case FRAME_SEEK:
        searches_take_seek(peer, frame);
        return true;
    case FRAME_CHALLENGE:
    case FRAME_PROOF:
        if (channel->needs_proofs)
            searches_take_proof(peer, frame);
        return channel->needs_proofs;
    case FRAME_PAIR:
        return searches_take_pair(peer, frame);
    case FRAME_MEMORY:
        return take_memory(peer, frame, passed);
    case FRAME_DOORBELL:
    case FRAME_LINK:
    case FRAME_LINK_FAILED:
        return frame->path < COUNT_OF(peer->routes) &&
               (!peer->routes[frame->path] ||
                route_take_frame(peer->routes[frame->path], frame, passed));
    default:
        return frame->type >= FRAME_LANE && frame->type <= FRAME_WINDOW &&
               pairings_take_frame(peer, frame);
    }
}

static void send_for_transport(struct control *control, const struct frame *frame, int fd)
{
    control_send(&CONTAINER_OF(control, struct peer, control)->channel, frame, fd);
}

static bool has_delivered(struct control *control)
{
    return control_has_delivered(&CONTAINER_OF(control, struct peer, control)->channel);
}

static bool has_input(struct control *control)
{
    return control_has_input(&CONTAINER_OF(control, struct peer, control)->channel);
}

static void link_changed(struct control *control, struct link *link)
{
    pairings_follow_link(CONTAINER_OF(control, struct peer, control), link);
}

/* How long the other end of a connection that needs no more frames may still wait for ours. */
static uint64_t time_owed(const struct peer *peer, const struct pairing *pairing)
{
    if (pairing->peer_released || pairing->reason == REASON_PEER_DIED)
        return 0;
    /* That is also how a process ends that exits with our last frames unread. */
    return peer->cut_by_reset && pairing->reason == REASON_ENDED ? REDIAL_TIME : OUTAGE_TIME;
}

/* A peer that may never answer again keeps nothing but our last frames, once nobody needs it. */
static void give_up_if_unused(struct peer *peer)
{
    uint64_t owed = 0;

    for (const struct pairing *pairing = peer->pairings; pairing; pairing = pairing->hh.next) {
        if (pairing->state == PAIRING_PAIRED)
            return;
        owed = max_u64(owed, time_owed(peer, pairing));
    }
    lose(peer, PEER_LOSS_EXITED, REASON_PEER_DIED);
    peer->deadline = clock_now() + owed;
}

static void free_what_is_left(struct peer *peer)
{
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++) {
        if (peer->routes[path])
            route_close(peer->routes[path]);
        peer->routes[path] = NULL;
    }
    if (time_until(peer->deadline)) {
        task_schedule(&peer->task, DELAY_1_S);
        return;
    }
    control_close(&peer->channel);
    redial_close(peer);
    task_cancel(&peer->task);
    DL_DELETE(peers.all, peer);
    heap_delete(peer);
    peers.count--;
}

static bool keeps_link(const struct peer *peer)
{
    for (size_t path = 0; path < COUNT_OF(peer->routes); path++)
        if (peer->routes[path] && route_keeps_link(peer->routes[path], peer->deadline))
            return true;
    return false;
}

static void update(struct task *task)
{
    struct peer *peer = CONTAINER_OF(task, struct peer, task);

    if (peer->state == PEER_CUT) {
        task_schedule(task, DELAY_1_S);
        give_up_if_unused(peer);
    }
    if (peer->pairings)
        return;
    if (peer->state == PEER_GONE) {
        free_what_is_left(peer);
    } else if (time_until(peer->deadline) && !peers.leaving) {
        task_schedule(task, DELAY_1_S);
    } else if (keeps_link(peer) && !peers.leaving) {
        task_schedule(task, DELAY_10_S);
    } else {
        if (peer->state == PEER_GREETING && !peer->channel.dialled)
            counter_add(rejected, 1);
        ended(&peer->channel, PEER_LOSS_EXITED, REASON_PEER_DIED);
    }
}

static void review_all(struct task *task)
{
    (void)task;
    for (struct peer *peer = peers.all; peer; peer = peer->next)
        task_schedule(&peer->task, DELAY_NONE);
}

unsigned peers_count(void)
{
    return peers.count;
}

void peers_leave(bool on)
{
    peers.leaving += on ? 1 : -1;
    if (on)
        task_schedule(&peers.leave, DELAY_NONE);
}

static enum reason add(struct own_fd *socket, const struct tuple *tuple, uint64_t identity,
                       uint64_t succeeded, const struct socket_file *file)
{
    static const struct control_client client = {opened,  predecessor, cut,
                                                 resumed, take_frame,  ended};
    bool dialled = identity;
    struct peer *peer = dialled || peers.greeting < own_allowance() ? heap_new(struct peer) : NULL;

    if (!peer)
        return REASON_NO_RESOURCES;
    peer->control =
        (struct control){send_for_transport, has_delivered,      has_input,
                         link_changed,       .dialled = dialled, .shares_network = !tuple && !file};
    peer->channel.client = &client;
    peer->channel.sealed = tuple;
    peer->channel.to_neighbour = file;
    if (file)
        peer->channel.file = *file;
    peer->channel.dialled = dialled;
    peer->channel.features = FEATURES;
    peer->channel.succeeds = succeeded;
    peer->identity = identity;
    peer->user = tuple ? OWNER_UNKNOWN : locality_peer_user(own_fd(socket));
    if (tuple) {
        peer->channel.tuple = *tuple;
        peer->control.local = tuple->local;
        peer->control.remote = tuple->remote;
    }
    own_transfer(&peer->channel.socket, socket);
    peer->deadline = deadline_after(HANDSHAKE_TIME);
    peer->task.run = update;
    peers.greeting += !dialled;
    DL_APPEND(peers.all, peer);
    if (!peers.leave.run)
        peers.leave.run = review_all;
    peers.count++;
    task_schedule(&peer->task, DELAY_1_S);

    enum reason reason =
        tuple && dialled && !succeeded && !file ? redial_prepare(peer) : REASON_NONE;
    if (!reason)
        reason = control_start(&peer->channel);
    if (reason)
        ended(&peer->channel, PEER_LOSS_EXPELLED, reason);
    return reason;
}

enum reason peer_add(struct own_fd *socket, const struct tuple *tuple, uint64_t identity)
{
    return add(socket, tuple, identity, 0, NULL);
}

enum reason peer_add_neighbour(struct own_fd *socket, const struct tuple *tuple, uint64_t identity,
                               const struct socket_file *file)
{
    return add(socket, tuple, identity, 0, file);
}

void peer_add_successor(const struct peer *peer, struct own_fd *socket, const struct tuple *tuple)
{
    add(socket, tuple, peer->identity, peer->channel.name, NULL);
}
