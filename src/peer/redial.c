#include "peer/redial.h"

#include <string.h>
#include <sys/epoll.h>

#include "peer/listener.h"
#include "peer/peer.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"

/* The waits between hellos. The last one repeats. */
static const enum delay steps[] = {DELAY_2_MS,   DELAY_20_MS,  DELAY_20_MS,  DELAY_250_MS,
                                   DELAY_250_MS, DELAY_250_MS, DELAY_250_MS, DELAY_1_S};

static bool is_from(const struct peer *peer, const struct hello *hello)
{
    struct tuple theirs = tuple_reversed(&peer->channel.tuple);

    return memcmp(hello->magic, HELLO_MAGIC, MAGIC_SIZE) == 0 &&
           seal_check_datagram(&peer->channel.request.keys, hello, sizeof *hello) &&
           hello->identity == peer->identity && memcmp(&hello->tuple, &theirs, sizeof theirs) == 0;
}

static void dial(struct peer *peer, uint16_t port)
{
    struct own_fd socket = {0};
    struct tuple tuple = peer->channel.tuple;

    tuple.remote.port = port;
    if (listener_dial_network(&tuple, &socket) == REASON_NONE)
        peer_add_successor(peer, &socket, &tuple);
    own_close(&socket);
}

static void take_hello(struct own_fd *mailbox)
{
    struct peer *peer = CONTAINER_OF(mailbox, struct peer, redial.mailbox);
    struct {
        struct hello hello;
        char excess;
    } datagram;
    long size = unix_receive(mailbox, &datagram, sizeof datagram, NULL);

    if (size < 0)
        return;
    if (size != sizeof datagram.hello || !is_from(peer, &datagram.hello))
        counter_add(rejected, 1);
    else if (!peer_has_successor(peer))
        dial(peer, datagram.hello.port);
}

enum reason redial_prepare(struct peer *peer)
{
    struct own_fd *mailbox = &peer->redial.mailbox;
    union socket_address address;
    socklen_t size = endpoint_to_sockaddr(&peer->channel.tuple.local, &address);
    long error =
        own_adopt(mailbox, sys(SYS_socket, address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));

    if (!error)
        error = sys(SYS_bind, own_fd(mailbox), &address, size);
    if (!error)
        return REASON_NONE;
    return error == -EADDRINUSE ? REASON_NO_PEER : reason_from_error(error);
}

static void send_hello(const struct peer *peer)
{
    struct hello hello = {.identity = process_identity(), .tuple = peer->channel.tuple};
    union socket_address address;
    socklen_t size = endpoint_to_sockaddr(&hello.tuple.remote, &address);
    int sender = -1;

    if (listener_open(&hello.tuple.local, &hello.port, &sender))
        return;
    memcpy(hello.magic, HELLO_MAGIC, MAGIC_SIZE);
    seal_datagram(&peer->channel.request.keys, &hello, sizeof hello);
    listener_send(sender, &hello, sizeof hello, &address, size);
}

/* Whatever fails, such as a bind to an address that has gone, is tried again at the next step. */
static void take_step(struct task *task)
{
    struct peer *peer = CONTAINER_OF(task, struct peer, redial.task);
    struct redial *redial = &peer->redial;

    if (!peer->channel.dialled)
        send_hello(peer);
    else if (service_watch(&redial->mailbox, EPOLLIN, take_hello) == 0)
        return;
    task_schedule(task, steps[redial->step]);
    redial->step += redial->step + 1 < COUNT_OF(steps);
}

void redial_start(struct peer *peer)
{
    peer->redial.step = 0;
    peer->redial.task.run = take_step;
    task_schedule(&peer->redial.task, DELAY_NONE);
}

void redial_stop(struct peer *peer)
{
    task_cancel(&peer->redial.task);
    service_watch(&peer->redial.mailbox, 0, NULL);
}

void redial_close(struct peer *peer)
{
    redial_stop(peer);
    own_close(&peer->redial.mailbox);
}
