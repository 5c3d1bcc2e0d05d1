#include "peer/rendezvous.h"

#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "config/settings.h"
#include "peer/credentials.h"
#include "peer/listener.h"
#include "peer/neighbour.h"
#include "peer/refusal.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"
#include "util/clock.h"

enum {
    MAILBOXES_PER_SERVER = 4, /* so that a server without Shunt cannot take them all */
    HELLOS_AT_ONCE = 8,
};

static PER_PROCESS struct search *waiting;

union any_address {
    union socket_address network;
    struct sockaddr_un local;
};

/* `tuple` is as the connecting end sees it. */
static socklen_t mailbox_address(const struct search *search, const struct tuple *tuple,
                                 union any_address *address)
{
    char name[2 * sizeof *tuple + 1];

    if (!search->reach.local)
        return endpoint_to_sockaddr(&tuple->local, &address->network);
    for (size_t i = 0; i < sizeof *tuple; i++)
        snprintf(name + 2 * i, 3, "%02x", ((const uint8_t *)tuple)[i]);
    return abstract_address(&address->local, "shunt/seek/%s", name);
}

static struct peer *known_peer(struct search *search, uint64_t identity)
{
    for (struct peer *peer = peer_first(); peer; peer = peer->next)
        if (peer->identity == identity && peer->state < PEER_CUT && search_trusts(search, peer))
            return peer;
    return NULL;
}

static enum reason dial(struct search *search, const struct hello *hello)
{
    struct own_fd socket = {0};
    struct tuple tuple = search->tuple;
    bool local = search->reach.local;

    tuple.remote.port = hello->port;

    enum reason reason = local ? listener_dial_local(hello->identity, &socket)
                               : listener_dial_network(&tuple, &socket);
    if (!reason && local && !search_trusts_user(search, locality_peer_user(own_fd(&socket))))
        reason = REASON_AUTH;
    if (!reason) {
        search->introductions--;
        reason = peer_add(&socket, local ? NULL : &tuple, hello->identity);
    }
    own_close(&socket);
    return reason;
}

/* The other end keeps calling, and so would have answered a dial that reached it. */
static bool dial_has_timed_out(struct search *search, const struct peer *peer)
{
    if (!search->heard_at)
        search->heard_at = clock_now();
    return !search->reach.local && !time_until(search->heard_at + 2 * SCHEDULING_TIME) &&
           (search->outcome == REASON_NO_PEER || search->outcome == REASON_CONTROL_BLOCKED) &&
           (peer ? peer->channel.stage == CONTROL_GREETING : !search->introductions);
}

static enum reason dial_neighbour(struct search *search, const struct neighbour_hello *hello)
{
    struct own_fd socket = {0};
    bool has_rdma = search->reach.paths != SHM_PATH;

    if (!(search->reach.paths & SHM_PATH) || !neighbour_is_on_this_host(hello) ||
        (has_rdma && settings.transports.paths[0] != SHUNT_PATH_SHM))
        return REASON_NONE;

    enum reason reason = neighbour_dial(hello, &socket);
    if (!reason) {
        search->introductions--;
        reason = peer_add_neighbour(&socket, &search->tuple, hello->identity, &hello->file);
    }
    own_close(&socket);
    return has_rdma ? REASON_NONE : reason;
}

/* The two kinds begin alike. */
union any_hello {
    struct hello plain;
    struct neighbour_hello neighbour;
    char excess[sizeof(struct neighbour_hello) + 1];
};

static enum reason take_hello(struct search *owner, const union any_hello *any, size_t size);

static void take_hello_again(struct key_request *request)
{
    struct credentials *credentials = CONTAINER_OF(request, struct credentials, hello);
    struct search *search = credentials->search;
    enum reason reason =
        search->discovery->connector
            ? take_hello(search, &(union any_hello){credentials->heard}, sizeof(struct hello))
        : search->pairing ? REASON_NONE
                          : rendezvous_call(search);

    if (reason)
        search_suspect(search, reason);
}

/* The MACs that `hello` would have under each secret. */
static enum reason find_macs(struct search *search, const struct hello *hello, struct keys *macs)
{
    struct subject subject = subject_about(SUBJECT_HELLO, &search->tuple);
    struct credentials *credentials = seal_is_vouched() ? credentials_of(search) : NULL;

    memcpy(&subject.hello, hello, offsetof(struct hello, mac));
    if (!seal_is_vouched()) {
        seal_keys_for(&subject, macs);
        return REASON_NONE;
    }
    if (!credentials)
        return REASON_NO_RESOURCES;
    credentials->heard = *hello;
    credentials->hello.answered = take_hello_again;

    enum reason reason = keys_get(&credentials->hello, &subject);
    *macs = credentials->hello.keys;
    return reason;
}

/* Only the holder of the secret can check a hello that is about no connection of its own. */
static enum reason check_hello(struct search *search, const union any_hello *any, size_t size)
{
    struct keys macs;

    if (!seal_is_vouched())
        return seal_check_datagram(seal_master_keys(), any, size) ? REASON_NONE : REASON_AUTH;
    if (!search || size != sizeof any->plain)
        return REASON_PENDING;

    enum reason reason = find_macs(search, &any->plain, &macs);
    return reason || seal_keys_hold(&macs, 0, any->plain.mac, MAC_SIZE) ? reason : REASON_AUTH;
}

static enum reason take_hello(struct search *owner, const union any_hello *any, size_t size)
{
    const struct hello *hello = &any->plain;
    bool from_neighbour = size == sizeof any->neighbour && !owner->reach.local;

    if ((size != sizeof *hello && !from_neighbour) || !hello->identity ||
        memcmp(hello->magic, from_neighbour ? NEIGHBOUR_MAGIC : HELLO_MAGIC, MAGIC_SIZE) != 0) {
        counter_add(rejected, 1);
        return REASON_NONE;
    }

    /* Connections from one port share its mailbox. */
    struct search *search = searches_find(&hello->tuple);
    enum reason reason = owner->reach.local ? REASON_NONE : check_hello(search, any, size);
    if (reason)
        return reason == REASON_PENDING ? REASON_NONE : reason;
    if (!search || !search->discovery->connector || search->reach.local != owner->reach.local ||
        (search->reach.obstacle && !from_neighbour))
        return REASON_NONE;

    struct peer *peer = known_peer(search, hello->identity);
    search->introduced = hello->identity;
    if (peer && peer->state == PEER_OPEN)
        search_ask(search, peer);
    if (!from_neighbour && dial_has_timed_out(search, peer))
        return REASON_CONTROL_BLOCKED;
    if (peer || !search->introductions)
        return REASON_NONE;
    if (from_neighbour)
        return dial_neighbour(search, &any->neighbour);
    return search_may_add_peer(search) ? dial(search, hello) : REASON_MANY_PEERS;
}

static void empty_mailbox(struct own_fd *mailbox)
{
    struct search *search = CONTAINER_OF(mailbox, struct search, mailbox);

    for (int count = 0; count < HELLOS_AT_ONCE; count++) {
        union any_hello datagram;
        union socket_address source = {0};
        long size = search->reach.local
                        ? unix_receive(mailbox, &datagram, sizeof datagram, NULL)
                        : sys(SYS_recvfrom, own_fd(mailbox), &datagram, sizeof datagram,
                              MSG_DONTWAIT, &source, &(socklen_t){sizeof source});

        /* The attempt's next step opens a new one. */
        if (size == -EBADMSG) {
            counter_add(rejected, 1);
            rendezvous_leave(search);
        }
        if (size < 0)
            return;

        enum reason reason = take_hello(search, &datagram, (size_t)size);
        if (reason == REASON_AUTH)
            counter_add(rejected, 1);
        if (refusal_can_give(reason))
            refusal_send(search, mailbox, &source, reason);
        if (reason)
            search_suspect(search, reason);
    }
}

static bool has_room_for(const struct search *search)
{
    unsigned all = 0;
    unsigned same = 0;

    for (const struct search *other = waiting; other; other = other->next_waiting) {
        all++;
        same += searches_share_server(other, search);
    }
    return same < MAILBOXES_PER_SERVER && all < own_allowance();
}

enum reason rendezvous_wait(struct search *search)
{
    if (own_is_open(&search->mailbox) || !has_room_for(search))
        return REASON_NONE;

    union any_address address;
    socklen_t size = mailbox_address(search, &search->tuple, &address);
    long error = search->reach.local
                     ? unix_open(&search->mailbox, SOCK_DGRAM)
                     : own_adopt(&search->mailbox, sys(SYS_socket, address.network.any.sa_family,
                                                       SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!error)
        error = sys(SYS_bind, own_fd(&search->mailbox), &address, size);
    if (!error)
        error = service_watch(&search->mailbox, EPOLLIN, empty_mailbox);
    if (!error) {
        DL_APPEND2(waiting, search, prev_waiting, next_waiting);
        return REASON_NONE;
    }
    own_close(&search->mailbox);
    return error == -EADDRINUSE || error == -EACCES ? REASON_NO_PEER : reason_from_error(error);
}

void rendezvous_leave(struct search *search)
{
    if (!own_is_open(&search->mailbox))
        return;
    DL_DELETE2(waiting, search, prev_waiting, next_waiting);
    service_close(&search->mailbox);
}

enum reason rendezvous_call(struct search *search)
{
    struct hello hello = {.identity = process_identity(), .tuple = search->tuple};
    struct tuple theirs = tuple_reversed(&search->tuple);
    int sender = -1;

    /* A connection can come from a server's port too, by an explicit bind. */
    if (!search->reach.local && ntohs(theirs.local.port) < IPPORT_RESERVED)
        return REASON_NONE;

    enum reason reason =
        listener_open(search->reach.local ? NULL : &search->tuple.local, &hello.port, &sender);
    if (reason)
        return reason;
    memcpy(hello.magic, HELLO_MAGIC, MAGIC_SIZE);

    struct keys macs = {0};
    reason = search->reach.local ? REASON_NONE : find_macs(search, &hello, &macs);
    if (reason)
        return reason == REASON_PENDING ? REASON_NONE : reason;
    memcpy(hello.mac, macs.of[0], MAC_SIZE);

    union any_address address;
    socklen_t size = mailbox_address(search, &theirs, &address);
    struct neighbour_hello invitation = {.identity = hello.identity, .tuple = hello.tuple};
    long sent = 0;

    if (!search->reach.local && search->reach.paths & SHM_PATH) {
        neighbour_invite(&invitation);
        seal_datagram(seal_master_keys(), &invitation, sizeof invitation);
        listener_send(sender, &invitation, sizeof invitation, &address, size);
    }
    search->awaits_sign = !search->reach.local && !search->reach.obstacle;
    if (!search->reach.obstacle)
        sent = listener_send(sender, &hello, sizeof hello, &address, size);
    return sent == -EPERM && search->awaits_sign ? REASON_UDP_BLOCKED : REASON_NONE;
}
