#include "peer/search.h"

#include "base/counters.h"
#include "peer/pairing.h"
#include "peer/rendezvous.h"

enum { PEERS_ASKED_MAX = 8, INTRODUCTIONS_MAX = 2 };

/* The waits between the steps of an attempt, each of which sends a hello. */
static const enum delay steps[] = {DELAY_2_MS,   DELAY_2_MS,  DELAY_2_MS,   DELAY_20_MS,
                                   DELAY_20_MS,  DELAY_20_MS, DELAY_250_MS, DELAY_250_MS,
                                   DELAY_250_MS, DELAY_250_MS};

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
    search->seeker->client->report(search->seeker, REASON_UPGRADING);
}

void search_fail(struct search *search, enum reason reason)
{
    end_attempt(search);
    search->seeker->client->report(search->seeker, reason);
}

bool search_trusts_user(struct search *search, uid_t user)
{
    if (search->reach.owner == OWNER_UNKNOWN)
        locality_find(&search->tuple, &search->reach.owner);
    return locality_vouches(user, search->reach.owner);
}

static bool is_between(const struct search *search, const struct tuple *tuple)
{
    return !search->reach.local && endpoint_same_address(&search->tuple.local, &tuple->local) &&
           endpoint_same_address(&search->tuple.remote, &tuple->remote);
}

bool search_trusts(struct search *search, const struct peer *peer)
{
    if (peer_is_local(peer))
        return search->reach.local && search_trusts_user(search, peer->user);
    return is_between(search, &peer->channel.tuple);
}

void search_ask(struct search *search, struct peer *peer)
{
    struct frame frame = {.type = FRAME_SEEK};

    frame.seek.tuple = search->tuple;
    frame.seek.connector = search->seeker->connector;
    frame.seek.context = (uint8_t)search->seeker->context;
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

static void take_step(struct task *task)
{
    struct search *search = CONTAINER_OF(task, struct search, task);

    if (search->step == COUNT_OF(steps)) {
        search_fail(search, search->outcome);
        return;
    }

    enum reason reason =
        search->seeker->connector ? rendezvous_wait(search) : rendezvous_call(search);
    if (reason)
        search->outcome = reason;
    task_schedule(task, steps[search->step++]);
}

static struct search *new_search(struct seeker *seeker)
{
    struct search *search = heap_new(struct search);

    if (!search)
        return NULL;
    *search = (struct search){.seeker = seeker, .tuple = seeker->tuple, .task.run = take_step};
    HASH_ADD(hh, searches.by_tuple, tuple, sizeof search->tuple, search);
    if (search->hh.tbl)
        return search;
    heap_delete(search);
    return NULL;
}

void seeker_seek(struct seeker *seeker)
{
    if (!seeker->search)
        seeker->search = new_search(seeker);

    struct search *search = seeker->search;
    if (search && (search->pairing || is_attempting(search)))
        return;

    enum reason reason = search ? reach_find(&search->tuple, &search->reach) : REASON_NO_RESOURCES;
    if (reason) {
        seeker->client->report(seeker, reason);
        return;
    }
    search->step = 0;
    search->introductions = INTRODUCTIONS_MAX;
    search->outcome = REASON_NO_PEER;
    DL_APPEND(searches.attempting, search);
    if (ask_known_peers(search))
        task_schedule(&search->task, DELAY_2_MS);
    else
        take_step(&search->task);
}

void seeker_withdraw(struct seeker *seeker, enum reason reason)
{
    struct search *search = seeker->search;

    if (!search)
        return;
    end_attempt(search);
    if (search->pairing)
        pairing_release(search->pairing, reason);
    HASH_DELETE(hh, searches.by_tuple, search);
    heap_delete(search);
    seeker->search = NULL;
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
        if (search->seeker->connector || !search->introductions)
            continue;
        if (tuple ? is_between(search, tuple)
                  : search->reach.local && search_trusts_user(search, user)) {
            search->introductions--;
            return true;
        }
    }
    return false;
}

void searches_meet(struct peer *peer)
{
    for (struct search *search = searches.attempting; search; search = search->next)
        if (search_trusts(search, peer))
            search_ask(search, peer);
}

void searches_miss(const struct peer *peer, enum reason reason)
{
    for (struct search *search = searches.attempting; search; search = search->next)
        if (search_trusts(search, peer))
            search->outcome = reason;
}

static struct search *find_trusting(const struct peer *peer, const struct frame *frame)
{
    struct search *search = searches_find(&frame->seek.tuple);

    if (!search || search_trusts(search, peer))
        return search;
    counter_add(rejected, 1);
    return NULL;
}

void searches_take_seek(struct peer *peer, const struct frame *frame)
{
    struct search *search = find_trusting(peer, frame);

    if (!search || search->seeker->connector == (bool)frame->seek.connector)
        return;
    peer_touch(peer);
    if (search->seeker->connector)
        pairing_propose(peer, search, frame);
    else
        search_ask(search, peer);
}

bool searches_take_pair(struct peer *peer, const struct frame *frame)
{
    struct search *search = find_trusting(peer, frame);

    return pairing_accept(peer, search && !search->seeker->connector ? search : NULL, frame);
}
