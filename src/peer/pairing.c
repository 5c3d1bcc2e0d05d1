#include "peer/pairing.h"

#include "config/settings.h"
#include "peer/search.h"

/* Each holds buffers until the peer releases it too. */
enum { GIVEN_UP_MAX = 1024 };

static void send_release(struct peer *peer, uint64_t id, enum reason reason)
{
    peer_send(peer, &(struct frame){.type = FRAME_RELEASE, .reason = (uint8_t)reason, .id = id});
}

static void release_if_quiet(struct pairing *pairing)
{
    struct lane *lane = pairing->lane;

    if (pairing->state == PAIRING_QUIESCING && !pairing->link->stopping &&
        (!lane || lane->operations->quiesce(lane))) {
        pairing->state = PAIRING_RELEASED;
        send_release(pairing->peer, pairing->id, pairing->reason);
    }
}

static void update(struct task *task)
{
    struct pairing *pairing = CONTAINER_OF(task, struct pairing, task);
    struct lane *lane = pairing->lane;
    struct peer *peer = pairing->peer;

    /* Until the queue pair is gone it may write to the window, which nobody else must get. */
    if (pairing->link->stopping)
        return;
    release_if_quiet(pairing);
    if (pairing->state == PAIRING_QUIESCING)
        task_schedule(task, DELAY_2_MS);
    if (pairing->state != PAIRING_RELEASED || (!pairing->peer_released && peer->state != PEER_GONE))
        return;
    if (lane)
        lane_close(lane);
    link_leave(pairing->link);
    task_cancel(task);
    HASH_DELETE(hh, peer->pairings, pairing);
    heap_delete(pairing);
    peer->pairings_given_up--;
    peer_touch(peer);
}

void pairing_release(struct pairing *pairing, enum reason reason)
{
    pairing->search->pairing = NULL;
    pairing->search = NULL;
    pairing->state = PAIRING_QUIESCING;
    pairing->peer->pairings_given_up++;
    pairing->reason = reason;
    if (pairing->lane)
        lane_set_owner(pairing->lane, NULL);
    /* The process may be about to exit, and the peer must know that the lane was never used. */
    release_if_quiet(pairing);
    task_schedule(&pairing->task, DELAY_NONE);
}

static void fail(struct pairing *pairing, enum reason reason)
{
    struct search *search = pairing->search;

    pairing_release(pairing, reason);
    search_fail(search, reason);
}

static enum reason open_lane(struct pairing *pairing)
{
    struct frame frame = {.type = FRAME_LANE, .id = pairing->id};
    enum reason reason = lane_open(pairing->link, pairing->id, pairing->search->discovery->node,
                                   &frame, &pairing->lane);

    if (!reason) {
        pairing->state = PAIRING_OPEN;
        peer_send(pairing->peer, &frame);
    }
    return reason;
}

static void proceed(struct pairing *pairing)
{
    enum reason reason = REASON_NONE;

    if (pairing->state >= PAIRING_PAIRED)
        return;
    if (pairing->link->state == LINK_FAILED)
        reason =
            pairing->link->trouble == REASON_ENDED ? REASON_LINK_FAILED : pairing->link->trouble;
    else if (pairing->link->state == LINK_READY && pairing->state == PAIRING_WAITING)
        reason = open_lane(pairing);
    if (!reason && pairing->state == PAIRING_OPEN && pairing->peers_lane.type) {
        struct lane *lane = pairing->lane;
        struct discovery *discovery = pairing->search->discovery;

        reason = lane->operations->connect(lane, &pairing->peers_lane);
        if (!reason) {
            pairing->state = PAIRING_PAIRED;
            discovery->client->paired(discovery, lane);
        }
    }
    if (reason && reason != REASON_PENDING)
        fail(pairing, reason);
}

/* Takes over the caller's use of `link`. */
static struct pairing *add(struct peer *peer, struct search *search, uint64_t id, struct link *link)
{
    struct pairing *pairing =
        peer->pairings_given_up < GIVEN_UP_MAX ? heap_new(struct pairing) : NULL;

    if (pairing) {
        *pairing = (struct pairing){
            .id = id, .peer = peer, .search = search, .link = link, .task.run = update};
        HASH_ADD(hh, peer->pairings, id, sizeof id, pairing);
    }
    if (!pairing || !pairing->hh.tbl) {
        heap_delete(pairing);
        link_leave(link);
        return NULL;
    }
    search_found(search, pairing);
    return pairing;
}

static unsigned choose_path(unsigned paths)
{
    for (unsigned i = 0; i < settings.transports.count; i++)
        if (paths & 1U << settings.transports.paths[i])
            return settings.transports.paths[i];
    return SHUNT_PATH_TCP;
}

void pairing_propose(struct peer *peer, struct search *search, const struct frame *seek)
{
    unsigned path = choose_path(search->reach.paths & seek->seek.paths);
    uint64_t id = ++peer->pairings_made << 1 | peer->control.dialled;
    struct route *route = NULL;
    struct link *link = NULL;
    enum reason reason = peer_route(peer, path, &route);

    if (!reason)
        reason = route_choose_link(route, search->discovery->context + seek->seek.context, &link);

    struct pairing *pairing = reason ? NULL : add(peer, search, id, link);
    if (!pairing) {
        search_fail(search, reason ? reason : REASON_NO_RESOURCES);
        return;
    }

    struct frame frame = {.type = FRAME_PAIR, .path = (uint8_t)path, .id = id};
    frame.seek.tuple = search->tuple;
    frame.seek.link = link->id;
    peer_send(peer, &frame);
    link_open(link, search->discovery->context, search->discovery->node);
    proceed(pairing);
}

static struct pairing *find(const struct peer *peer, uint64_t id)
{
    struct pairing *pairing = NULL;

    HASH_FIND(hh, peer->pairings, &id, sizeof id, pairing);
    return pairing;
}

bool pairing_accept(struct peer *peer, struct search *search, const struct frame *pair)
{
    struct route *route = NULL;
    struct link *link = NULL;

    if ((pair->id & 1) == peer->control.dialled || find(peer, pair->id))
        return false;
    if (!search) {
        send_release(peer, pair->id, REASON_NO_PEER);
        return true;
    }

    bool offered = pair->path < COUNT_OF(peer->routes) && search->reach.paths & 1U << pair->path;
    enum reason reason = offered ? peer_route(peer, pair->path, &route) : REASON_DISABLED;
    if (!reason)
        reason = route_grant_link(route, pair->seek.link, &link);

    struct pairing *pairing = reason ? NULL : add(peer, search, pair->id, link);
    if (pairing) {
        link_open(link, search->discovery->context, search->discovery->node);
        proceed(pairing);
    } else {
        reason = reason ? reason : REASON_NO_RESOURCES;
        send_release(peer, pair->id, reason);
        search_fail(search, reason);
    }
    return reason != REASON_PROTOCOL;
}

static void take_release(struct pairing *pairing, const struct frame *frame)
{
    pairing->peer_released = true;
    if (pairing->state < PAIRING_PAIRED)
        fail(pairing, frame->reason == REASON_NO_PEER || frame->reason == REASON_LINK_FAILED
                          ? (enum reason)frame->reason
                          : REASON_PEER);
    else if (pairing->state > PAIRING_PAIRED)
        task_schedule(&pairing->task, DELAY_NONE);
}

bool pairings_take_frame(struct peer *peer, const struct frame *frame)
{
    struct pairing *pairing = find(peer, frame->id);

    /* The peer may go on about a pairing that we refused, until it hears so. */
    if (!pairing)
        return true;
    if (pairing->peer_released)
        return false;
    if (frame->type == FRAME_RELEASE)
        take_release(pairing, frame);
    if (pairing->state > PAIRING_PAIRED)
        return true;
    if (frame->type == FRAME_LANE) {
        if (pairing->peers_lane.type)
            return false;
        pairing->peers_lane = *frame;
        proceed(pairing);
        return true;
    }
    if (pairing->state != PAIRING_PAIRED)
        return false;
    pairing->search->discovery->client->take_frame(pairing->search->discovery, frame);
    return true;
}

void pairings_follow_link(struct peer *peer, const struct link *link)
{
    for (struct pairing *pairing = peer->pairings; pairing; pairing = pairing->hh.next) {
        if (pairing->link != link)
            continue;
        proceed(pairing);
        if (pairing->state > PAIRING_PAIRED)
            task_schedule(&pairing->task, DELAY_NONE);
    }
}

void pairings_lose_peer(struct peer *peer, enum peer_loss loss, enum reason reason)
{
    for (struct pairing *pairing = peer->pairings; pairing; pairing = pairing->hh.next) {
        if (pairing->state < PAIRING_PAIRED)
            fail(pairing, reason == REASON_PEER_DIED ? REASON_NO_PEER : reason);
        else if (pairing->state == PAIRING_PAIRED && !pairing->peer_released)
            pairing->search->discovery->client->lose_peer(pairing->search->discovery, loss);
        task_schedule(&pairing->task, DELAY_NONE);
    }
}
