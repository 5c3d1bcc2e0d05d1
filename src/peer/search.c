#include "peer/search.h"

#include <string.h>

#include "peer/credentials.h"
#include "peer/pairing.h"
#include "peer/refusal.h"
#include "peer/rendezvous.h"
#include "stats/counters.h"

enum { PEERS_ASKED_MAX = 8, INTRODUCTIONS_MAX = 2, FREE_LINKS = 8 };

/* The waits between the steps of an attempt, each of which sends a hello. */
static const enum delay steps[] = {DELAY_2_MS,   DELAY_2_MS,  DELAY_2_MS,   DELAY_20_MS,
                                   DELAY_20_MS,  DELAY_20_MS, DELAY_250_MS, DELAY_250_MS,
                                   DELAY_250_MS, DELAY_250_MS};

/* By these steps another Shunt has mostly answered. Between hosts, it first opens its device. */
enum { FAIR_CHANCE_WITHIN_HOST = 4, FAIR_CHANCE = 6 };

static PER_PROCESS struct {
    struct search *by_tuple;
    struct search *attempting;
} searches;

static bool is_attempting(const struct search *search)
{
    return search->prev;
}

static void end_attempt(struct search *search)
{
    if (!is_attempting(search))
        return;
    DL_DELETE(searches.attempting, search);
    search->prev = NULL;
    task_cancel(&search->task);
    rendezvous_leave(search);
}

void search_found(struct search *search, struct pairing *pairing)
{
    end_attempt(search);
    search->pairing = pairing;
    search->discovery->client->report(search->discovery, REASON_UPGRADING);
}

void search_fail(struct search *search, enum reason reason)
{
    end_attempt(search);
    search->discovery->client->report(search->discovery, reason);
}

void search_suspect(struct search *search, enum reason reason)
{
    const struct discovery_client *client = search->discovery->client;

    search->outcome = reason;
    if (client->suspect && is_attempting(search))
        client->suspect(search->discovery, reason);
}

void searches_suspect_host(const struct endpoint *host, enum reason reason)
{
    for (struct search *search = searches.attempting; search; search = search->next)
        if (search->awaits_sign && endpoint_same_address(&search->tuple.remote, host))
            search_suspect(search, reason);
}

bool search_trusts_user(struct search *search, uid_t user)
{
    if (search->reach.owner == OWNER_UNKNOWN)
        locality_find(&search->tuple, &search->reach.owner);
    return locality_vouches(user, search->reach.owner);
}

static bool is_between(const struct search *search, const struct tuple *tuple)
{
    return !search->reach.local && tuple_same_addresses(&search->tuple, tuple);
}

bool search_trusts(struct search *search, const struct peer *peer)
{
    if (peer_is_local(peer) && !peer->channel.to_neighbour)
        return search->reach.local && search_trusts_user(search, peer->user);
    /* Every host has the loopback addresses, so another's service would vouch for them too. */
    return is_between(search, &peer->channel.tuple) &&
           !(peer->channel.needs_proofs && tuple_is_within_host(&search->tuple));
}

void search_ask(struct search *search, struct peer *peer)
{
    struct frame frame = {.type = FRAME_SEEK};

    if (!credentials_demand(search, peer))
        return;
    frame.seek.tuple = search->tuple;
    frame.seek.connector = search->discovery->connector;
    frame.seek.context = (uint8_t)search->discovery->context;
    frame.seek.paths = search->reach.paths;
    peer_send(peer, &frame);
}

static unsigned ask_known_peers(struct search *search)
{
    unsigned asked = 0;

    for (struct peer *peer = peer_first(); peer && asked < PEERS_ASKED_MAX; peer = peer->next) {
        if (peer->state == PEER_OPEN && search_trusts(search, peer)) {
            search_ask(search, peer);
            asked++;
        }
    }
    return asked;
}

/* A host that lacks Shunt says that the port is closed, and one that has it dials. */
static bool had_no_reply(struct search *search)
{
    for (struct peer *peer = peer_first(); peer; peer = peer->next)
        if (search_trusts(search, peer))
            return false;
    return search->awaits_sign && search->introductions == INTRODUCTIONS_MAX &&
           !refusal_has_come_from(&search->tuple.remote);
}

bool search_may_add_peer(const struct search *search)
{
    int remote = 0;

    if (search->reach.local || search->discovery->is_worth_a_link)
        return true;
    for (struct peer *peer = peer_first(); peer && remote < FREE_LINKS; peer = peer->next)
        remote += !peer_is_local(peer) && peer->state != PEER_GONE;
    return remote < FREE_LINKS;
}

static void take_step(struct task *task)
{
    struct search *search = CONTAINER_OF(task, struct search, task);

    if (!search->step && !search_may_add_peer(search)) {
        search_fail(search, REASON_MANY_PEERS);
        return;
    }
    if (!search->reach.local && keys_are_late())
        search_suspect(search, REASON_NO_VOUCH);
    if (search->step == COUNT_OF(steps)) {
        bool is_blocked = search->outcome == REASON_NO_PEER && had_no_reply(search);

        search_fail(search, is_blocked ? REASON_UDP_BLOCKED : search->outcome);
        return;
    }

    enum reason reason =
        search->discovery->connector ? rendezvous_wait(search) : rendezvous_call(search);
    if (reason || search->step == (search->reach.local ? FAIR_CHANCE_WITHIN_HOST : FAIR_CHANCE))
        search_suspect(search, reason ? reason : search->outcome);
    task_schedule(task, steps[search->step++]);
}

struct search *search_of(struct discovery *discovery)
{
    if (discovery->search)
        return discovery->search;

    struct search *search = heap_new(struct search);
    if (!search)
        return NULL;
    *search =
        (struct search){.discovery = discovery, .tuple = discovery->tuple, .task.run = take_step};
    HASH_ADD(hh, searches.by_tuple, tuple, sizeof search->tuple, search);
    if (search->hh.tbl)
        return discovery->search = search;
    heap_delete(search);
    return NULL;
}

/* With their control channel, two ends meet again whenever either tries. */
static void keep_last_peer(struct discovery *discovery)
{
    struct peer *peer = peer_find(discovery->partner.identity);

    discovery->out_of_touch = discovery->partner.identity && !peer;
    if (peer)
        peer_touch(peer);
}

void discovery_start(struct discovery *discovery)
{
    struct search *search = search_of(discovery);

    keep_last_peer(discovery);
    if (search && (search->pairing || search_take_proposal(search)))
        return;
    if (search && is_attempting(search)) {
        search->step = 0;
        take_step(&search->task);
        return;
    }

    enum reason reason = search ? reach_find(&search->tuple, &search->reach) : REASON_NO_RESOURCES;
    if (search)
        search->awaits_reach = reason == REASON_PENDING;
    if (reason == REASON_PENDING)
        return;
    if (reason) {
        discovery->client->report(discovery, reason);
        return;
    }
    search->step = 0;
    search->introductions = INTRODUCTIONS_MAX;
    search->heard_at = 0;
    DL_APPEND(searches.attempting, search);
    /* What an earlier attempt has learnt says more than that there is no RDMA. */
    if (!search->reach.obstacle)
        search->outcome = REASON_NO_PEER;
    else if (search->outcome != REASON_NO_RUN_DIR && search->outcome != REASON_AUTH)
        search_suspect(search, search->reach.obstacle);
    if (ask_known_peers(search))
        task_schedule(&search->task, DELAY_2_MS);
    else
        take_step(&search->task);
}

void searches_resume(void)
{
    for (struct search *search = searches.by_tuple; search; search = search->hh.next)
        if (search->awaits_reach)
            discovery_start(search->discovery);
}

void discovery_stop(struct discovery *discovery, enum reason reason)
{
    struct search *search = discovery->search;

    if (!search)
        return;

    bool goes_on = discovery->introduces && (is_attempting(search) || search->awaits_reach) &&
                   search_outlive_connection(search);
    discovery->search = NULL;
    if (goes_on)
        return;
    end_attempt(search);
    if (search->pairing)
        pairing_release(search->pairing, reason);
    credentials_free(search);
    HASH_DELETE(hh, searches.by_tuple, search);
    heap_delete(search);
}

struct search *searches_find(const struct tuple *theirs)
{
    struct tuple ours = tuple_reversed(theirs);
    struct search *search = NULL;

    HASH_FIND(hh, searches.by_tuple, &ours, sizeof ours, search);
    return search && search->reach.paths && !search->pairing ? search : NULL;
}

bool searches_admit(const struct tuple *tuple, uid_t user)
{
    for (struct search *search = searches.attempting; search; search = search->next) {
        if (search->discovery->connector || !search->introductions)
            continue;
        if (tuple ? is_between(search, tuple)
                  : search->reach.local && search_trusts_user(search, user)) {
            search->introductions--;
            return true;
        }
    }
    return false;
}

bool searches_admit_neighbour(void)
{
    for (struct search *search = searches.attempting; search; search = search->next) {
        if (!search->discovery->connector && search->introductions && !search->reach.local &&
            search->reach.paths & SHM_PATH) {
            search->introductions--;
            return true;
        }
    }
    return false;
}

bool searches_share_server(const struct search *a, const struct search *b)
{
    return memcmp(&a->tuple.remote, &b->tuple.remote, sizeof a->tuple.remote) == 0;
}

/* It may have been admitted for another peer's connection, whose own caller is still to come. */
static void return_introduction(const struct peer *peer)
{
    for (struct search *search = searches.attempting; search; search = search->next) {
        if (!search->discovery->connector && search->introductions < INTRODUCTIONS_MAX &&
            search_trusts(search, peer)) {
            search->introductions++;
            return;
        }
    }
}

/*
 * Asking for every search would take a frame for each pair of a search and a new peer. So only the
 * end that dialled asks, about its connections to the server that sent the hello.
 */
void searches_meet(struct peer *peer)
{
    const struct search *introduced = NULL;

    if (!peer->control.dialled)
        return_introduction(peer);
    DL_SEARCH_SCALAR(searches.attempting, introduced, introduced, peer->identity);
    for (struct search *search = searches.attempting; introduced && search; search = search->next)
        if ((search->introduced == peer->identity || searches_share_server(search, introduced)) &&
            search_trusts(search, peer))
            search_ask(search, peer);
}

void searches_miss(const struct peer *peer, enum reason reason)
{
    for (struct search *search = searches.attempting; search; search = search->next)
        if (search_trusts(search, peer))
            search_suspect(search, reason);
}

static struct search *find_trusting(struct peer *peer, const struct frame *frame)
{
    struct search *search = searches_find(&frame->seek.tuple);

    if (!search || (search_trusts(search, peer) && credentials_demand(search, peer)))
        return search;
    counter_add(rejected, 1);
    return NULL;
}

void searches_take_proof(struct peer *peer, const struct frame *frame)
{
    struct search *search = searches_find(&frame->proof.tuple);

    if (search && search_trusts(search, peer))
        credentials_take_frame(search, peer, frame);
}

void searches_take_seek(struct peer *peer, const struct frame *frame)
{
    /* A neighbour dials only for a hello that has reached it, and asks about that connection. */
    if (peer->channel.to_neighbour && !peer->channel.tuple.local.port) {
        peer->channel.tuple = tuple_reversed(&frame->seek.tuple);
        return_introduction(peer);
    }

    struct search *search = find_trusting(peer, frame);

    if (!search || search->discovery->connector == (bool)frame->seek.connector)
        return;
    peer_touch(peer);
    if (search->discovery->connector)
        pairing_answer_seek(peer, search, frame);
    else
        search_ask(search, peer);
}

bool searches_take_pair(struct peer *peer, const struct frame *frame)
{
    if (frame->seek.early && peer->channel.needs_proofs)
        return false;

    struct search *search = find_trusting(peer, frame);
    return pairing_accept(peer, search && !search->discovery->connector ? search : NULL, frame);
}
