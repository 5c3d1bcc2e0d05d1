#include "peer/pairing.h"

#include "config/settings.h"
#include "peer/search.h"

/* Each holds buffers until the peer releases it too. */
enum { UNUSED_MAX = 1024 };

static PER_PROCESS struct pairing *held;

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
    peer->pairings_unused--;
    peer_touch(peer);
}

static void forget_unclaimed(struct pairing *pairing)
{
    HASH_DELETE(by_tuple, held, pairing);
    pairing->peer->pairings_unused--;
    pairing->state = PAIRING_WAITING;
}

void pairing_release(struct pairing *pairing, enum reason reason)
{
    if (pairing->search)
        pairing->search->pairing = NULL;
    if (pairing->state == PAIRING_UNCLAIMED)
        forget_unclaimed(pairing);
    pairing->search = NULL;
    pairing->state = PAIRING_QUIESCING;
    pairing->peer->pairings_unused++;
    pairing->reason = reason;
    if (pairing->lane)
        lane_set_owner(pairing->lane, NULL);
    /* The process may be about to exit, and the peer must know that the lane was never used. */
    release_if_quiet(pairing);
    task_schedule(&pairing->task, DELAY_NONE);
    /* The next connection's timers need not wake a thread that is due by then anyway. */
    if (pairing->early)
        task_schedule(&pairing->peer->task, DELAY_20_MS);
}

static void fail(struct pairing *pairing, enum reason reason)
{
    struct search *search = pairing->search;

    pairing_release(pairing, reason);
    if (search)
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

static void finish(struct pairing *pairing, bool tentative)
{
    struct discovery *discovery = pairing->search->discovery;

    pairing->state = PAIRING_PAIRED;
    discovery->client->paired(discovery, pairing->lane, tentative);
    for (unsigned i = 0; i < pairing->kept_count; i++)
        discovery->client->take_frame(discovery, &pairing->kept[i]);
}

static void proceed(struct pairing *pairing)
{
    enum reason reason = REASON_NONE;

    if (pairing->state >= PAIRING_PAIRED)
        return;
    if (pairing->state != PAIRING_UNCLAIMED && pairing->search->has_ended)
        reason = REASON_NO_PEER;
    else if (pairing->link->state == LINK_FAILED)
        reason =
            pairing->link->trouble == REASON_ENDED ? REASON_LINK_FAILED : pairing->link->trouble;
    else if (pairing->link->state == LINK_READY && pairing->state == PAIRING_WAITING)
        reason = open_lane(pairing);
    if (!reason && pairing->state == PAIRING_OPEN && pairing->peers_lane.type) {
        reason = lane_connect(pairing->lane, &pairing->peers_lane);
        if (!reason)
            finish(pairing, false);
    } else if (!reason && pairing->state == PAIRING_OPEN && pairing->early &&
               pairing->search->discovery->connector) {
        finish(pairing, true);
    }
    if (reason && reason != REASON_PENDING)
        fail(pairing, reason);
}

/* Takes over the caller's use of `link`. */
static struct pairing *add(struct peer *peer, uint64_t id, struct link *link, bool early)
{
    struct pairing *pairing = peer->pairings_unused < UNUSED_MAX ? heap_new(struct pairing) : NULL;

    if (pairing) {
        *pairing = (struct pairing){.id = id,
                                    .state = PAIRING_WAITING,
                                    .peer = peer,
                                    .link = link,
                                    .early = early,
                                    .task.run = update};
        HASH_ADD(hh, peer->pairings, id, sizeof id, pairing);
    }
    if (!pairing || !pairing->hh.tbl) {
        heap_delete(pairing);
        link_leave(link);
        return NULL;
    }
    return pairing;
}

static void begin(struct pairing *pairing, struct search *search)
{
    pairing->search = search;
    search->discovery->early = pairing->early;
    search->discovery->partner.identity = pairing->peer->identity;
    search_found(search, pairing);
    link_open(pairing->link, search->discovery->context, search->discovery->node);
    proceed(pairing);
}

/* Takes over the caller's use of `link`. */
static void propose(struct peer *peer, struct search *search, struct link *link, bool early)
{
    struct frame frame = {.type = FRAME_PAIR,
                          .path = (uint8_t)link->route->transport->path,
                          .id = ++peer->pairings_made << 1 | peer->control.dialled,
                          .seek = {.tuple = search->tuple, .early = early, .link = link->id}};
    struct pairing *pairing = add(peer, frame.id, link, early);

    if (!pairing) {
        search_fail(search, REASON_NO_RESOURCES);
        return;
    }
    peer_send(peer, &frame);
    begin(pairing, search);
}

static unsigned choose_path(unsigned paths)
{
    for (unsigned i = 0; i < settings.transports.count; i++)
        if (paths & 1U << settings.transports.paths[i])
            return settings.transports.paths[i];
    return SHUNT_PATH_TCP;
}

void pairing_answer_seek(struct peer *peer, struct search *search, const struct frame *seek)
{
    unsigned path = choose_path(search->reach.paths & seek->seek.paths &
                                (peer_is_local(peer) ? SHM_PATH : ~SHM_PATH));
    struct route *route = NULL;
    struct link *link = NULL;
    enum reason reason = peer_route(peer, path, &route);

    if (!reason)
        reason = route_choose_link(route, search->discovery->context + seek->seek.context, &link);
    if (reason) {
        search_fail(search, reason);
        return;
    }
    search->discovery->partner = (struct partner){peer->identity, path, seek->seek.context};
    propose(peer, search, link, false);
}

void pairing_propose_early(struct peer *peer, struct search *search, struct link *link)
{
    link->users++;
    propose(peer, search, link, true);
}

static struct pairing *find(const struct peer *peer, uint64_t id)
{
    struct pairing *pairing = NULL;

    HASH_FIND(hh, peer->pairings, &id, sizeof id, pairing);
    return pairing;
}

struct pairing *pairing_find_unclaimed(const struct tuple *ours)
{
    struct tuple theirs = tuple_reversed(ours);
    struct pairing *pairing = NULL;

    HASH_FIND(by_tuple, held, &theirs, sizeof theirs, pairing);
    return pairing;
}

void pairing_claim(struct pairing *pairing, struct search *search)
{
    forget_unclaimed(pairing);
    begin(pairing, search);
}

/* It needs no deadline, since the peer withdraws it. */
static void hold(struct pairing *pairing, const struct tuple *tuple)
{
    pairing->tuple = *tuple;
    HASH_ADD(by_tuple, held, tuple, sizeof *tuple, pairing);
    if (!pairing->by_tuple.tbl) {
        pairing_release(pairing, REASON_NO_RESOURCES);
        return;
    }
    pairing->state = PAIRING_UNCLAIMED;
    pairing->peer->pairings_unused++;
}

bool pairing_accept(struct peer *peer, struct search *search, const struct frame *pair)
{
    struct route *route = NULL;
    struct link *link = NULL;

    if ((pair->id & 1) == peer->control.dialled || find(peer, pair->id))
        return false;
    if (!search && !pair->seek.early) {
        send_release(peer, pair->id, REASON_NO_PEER);
        return true;
    }

    bool offered = pair->path < COUNT_OF(peer->routes) &&
                   (search ? search->reach.paths & 1U << pair->path : !!peer->routes[pair->path]);
    enum reason reason = offered ? peer_route(peer, pair->path, &route) : REASON_DISABLED;
    if (!reason)
        reason = route_grant_link(route, pair->seek.link, &link);

    struct pairing *pairing = reason ? NULL : add(peer, pair->id, link, pair->seek.early);
    if (pairing && search) {
        begin(pairing, search);
    } else if (pairing) {
        hold(pairing, &pair->seek.tuple);
    } else {
        reason = reason ? reason : REASON_NO_RESOURCES;
        send_release(peer, pair->id, reason);
        if (search)
            search_fail(search, reason);
    }
    return reason != REASON_PROTOCOL;
}

/* A peer that gives up while it is still upgrading has closed, or is exiting. */
static enum reason reason_of_release(unsigned reason)
{
    if (reason == REASON_ENDED || reason == REASON_UPGRADING)
        return REASON_ENDED;
    return reason == REASON_NO_PEER || reason == REASON_LINK_FAILED ? reason : REASON_PEER;
}

static void take_release(struct pairing *pairing, const struct frame *frame)
{
    pairing->peer_released = true;
    if (pairing->state < PAIRING_PAIRED)
        fail(pairing, reason_of_release(frame->reason));
    else if (pairing->state > PAIRING_PAIRED)
        task_schedule(&pairing->task, DELAY_NONE);
}

/* Only now is the other end sure to have been accepted, which it takes to learn its owner. */
static void take_answer(struct pairing *pairing)
{
    struct discovery *discovery = pairing->search->discovery;
    bool is_good = search_trusts(pairing->search, pairing->peer) &&
                   !lane_connect(pairing->lane, &pairing->peers_lane);

    discovery->client->take_frame(discovery, is_good ? &pairing->peers_lane
                                                     : &(struct frame){.type = FRAME_RELEASE});
}

/* Whatever follows an offer and a half close means that the proposal is withdrawn. */
static void keep(struct pairing *pairing, const struct frame *frame)
{
    if (pairing->kept_count < COUNT_OF(pairing->kept))
        pairing->kept[pairing->kept_count++] = *frame;
    else
        fail(pairing, REASON_NO_PEER);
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
        if (pairing->state == PAIRING_PAIRED)
            take_answer(pairing);
        else
            proceed(pairing);
    } else if (pairing->state == PAIRING_PAIRED) {
        pairing->search->discovery->client->take_frame(pairing->search->discovery, frame);
    } else if (pairing->early) {
        keep(pairing, frame);
    } else {
        return false;
    }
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
