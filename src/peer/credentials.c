#include "peer/credentials.h"

#include "runtime/real.h"
#include "stats/counters.h"

static struct channel_binding binding_of(const struct search *search, const struct peer *peer)
{
    struct channel_binding binding = {.connector_has_dialled =
                                          search->discovery->connector == peer->channel.dialled};

    memcpy(binding.digest, peer->channel.digest, KEY_SIZE);
    return binding;
}

static bool binds(const struct channel_binding *binding, const struct search *search,
                  const struct peer *peer)
{
    struct channel_binding own = binding_of(search, peer);

    return memcmp(binding, &own, sizeof own) == 0;
}

static bool is_about(const struct credentials *credentials, const struct peer *peer)
{
    return binds(&credentials->subject.connection.channel, credentials->search, peer);
}

static void send_value(const struct search *search, struct peer *peer, enum frame_type type,
                       const uint8_t value[PROOF_SIZE], bool is_answer)
{
    struct frame frame = {.type = (uint8_t)type, .id = is_answer, .proof.tuple = search->tuple};

    memcpy(frame.proof.value, value, PROOF_SIZE);
    peer_send(peer, &frame);
}

/* The connecting end's nonce and proof come first. */
static size_t own_place(const struct search *search)
{
    return !search->discovery->connector;
}

static void check(struct credentials *credentials, struct peer *peer)
{
    struct search *search = credentials->search;

    if (!credentials->has_theirs || credentials->is_settled || credentials->proof.state ||
        !credentials->proof.subject.kind)
        return;
    credentials->has_theirs = false;
    if (!seal_keys_hold(&credentials->proof.keys, !own_place(search) * (size_t)PROOF_SIZE,
                        credentials->theirs, PROOF_SIZE)) {
        counter_add(rejected, 1);
        search_suspect(search, REASON_AUTH);
        return;
    }
    credentials->is_settled = true;
    credentials->proved = credentials->subject.connection.channel;
    if (!search->discovery->connector)
        search_ask(search, peer);
}

static void prove(struct credentials *credentials, struct peer *peer)
{
    struct search *search = credentials->search;
    enum reason reason = keys_get(&credentials->proof, &credentials->subject);

    if (!reason) {
        send_value(search, peer, FRAME_PROOF,
                   credentials->proof.keys.of[0] + own_place(search) * PROOF_SIZE, false);
        check(credentials, peer);
    } else if (reason != REASON_PENDING) {
        search_suspect(search, reason);
    }
}

static void take_keys(struct key_request *request)
{
    struct credentials *credentials = CONTAINER_OF(request, struct credentials, proof);

    for (struct peer *peer = peer_first(); peer && !credentials->search->pairing;
         peer = peer->next) {
        if (peer->state == PEER_OPEN && is_about(credentials, peer)) {
            control_cork(&peer->channel);
            prove(credentials, peer);
            control_uncork(&peer->channel);
            return;
        }
    }
}

struct credentials *credentials_of(struct search *search)
{
    struct credentials *made = search->credentials ? NULL : heap_new(struct credentials);

    if (made && sys_random(made->nonce, sizeof made->nonce)) {
        made->search = search;
        made->proof.answered = take_keys;
        search->credentials = made;
    } else {
        heap_delete(made);
    }
    return search->credentials;
}

void credentials_free(struct search *search)
{
    if (!search->credentials)
        return;
    keys_cancel(&search->credentials->hello);
    keys_cancel(&search->credentials->proof);
    heap_delete(search->credentials);
}

bool credentials_demand(struct search *search, struct peer *peer)
{
    if (!peer->channel.needs_proofs)
        return true;

    const struct credentials *credentials = credentials_of(search);
    if (credentials && binds(&credentials->proved, search, peer))
        return true;
    if (credentials)
        send_value(search, peer, FRAME_CHALLENGE, credentials->nonce, false);
    return false;
}

static void take_challenge(struct credentials *credentials, struct peer *peer,
                           const struct frame *frame)
{
    const struct search *search = credentials->search;
    struct subject subject = subject_about(SUBJECT_CONNECTION, &search->tuple);

    memcpy(subject.connection.nonces[own_place(search)], credentials->nonce, PROOF_SIZE);
    memcpy(subject.connection.nonces[!own_place(search)], frame->proof.value, PROOF_SIZE);
    subject.connection.channel = binding_of(search, peer);
    if (memcmp(subject.body, credentials->subject.body, sizeof subject.body) != 0)
        credentials->is_settled = credentials->has_theirs = false;
    credentials->subject = subject;
    if (!frame->id)
        send_value(search, peer, FRAME_CHALLENGE, credentials->nonce, true);
    prove(credentials, peer);
}

void credentials_take_frame(struct search *search, struct peer *peer, const struct frame *frame)
{
    struct credentials *credentials = credentials_of(search);

    if (credentials && frame->type == FRAME_CHALLENGE) {
        take_challenge(credentials, peer, frame);
    } else if (credentials && is_about(credentials, peer)) {
        memcpy(credentials->theirs, frame->proof.value, PROOF_SIZE);
        credentials->has_theirs = true;
        check(credentials, peer);
    }
}
