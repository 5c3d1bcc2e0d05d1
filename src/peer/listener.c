#include "peer/listener.h"

#include <inttypes.h>
#include <sys/epoll.h>

#include "config/settings.h"
#include "memory/containers.h"
#include "peer/refusal.h"
#include "peer/search.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"

#define STREAM (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

struct listener {
    bool local;
    struct endpoint endpoint;
    struct own_fd socket;
    struct own_fd sender;
    uint64_t deadline;
    struct task task;
    struct listener *next;
};

static PER_PROCESS struct listener *listeners;

static socklen_t local_address(struct sockaddr_un *address, uint64_t identity)
{
    return abstract_address(address, "shunt/control/%" PRIx64, identity);
}

static long bind_to(int fd, struct endpoint endpoint, uint16_t port)
{
    union socket_address address;

    endpoint.port = htons(port);

    socklen_t size = endpoint_to_sockaddr(&endpoint, &address);
    return sys(SYS_bind, fd, &address, size);
}

static void admit(struct own_fd *socket)
{
    struct listener *listener = CONTAINER_OF(socket, struct listener, socket);
    struct own_fd accepted = {0};
    struct tuple tuple = {.local = listener->endpoint};
    int error = unix_accept(&accepted, socket);

    if (error == -EMFILE || error == -ENFILE || error == -ENOBUFS) {
        /* It would stay ready, and keep this thread busy. */
        listener->deadline = 0;
        task_schedule(&listener->task, DELAY_NONE);
    }
    if (error)
        return;
    if (!listener->local)
        sys_get_endpoint(SYS_getpeername, own_fd(&accepted), &tuple.remote);

    const struct tuple *between = listener->local ? NULL : &tuple;
    uid_t user = listener->local ? locality_peer_user(own_fd(&accepted)) : OWNER_UNKNOWN;
    bool invited = (between && peers_await(between)) || searches_admit(between, user);
    if (!invited || peer_add(&accepted, between, 0))
        counter_add(rejected, 1);
    own_close(&accepted);
}

static void free_listener(struct listener *listener)
{
    service_close(&listener->socket);
    service_close(&listener->sender);
    heap_delete(listener);
}

static void update(struct task *task)
{
    struct listener *listener = CONTAINER_OF(task, struct listener, task);

    if (time_until(listener->deadline)) {
        task_schedule(task, DELAY_1_S);
        return;
    }
    LL_DELETE(listeners, listener);
    free_listener(listener);
}

static long listen_locally(struct listener *listener)
{
    struct sockaddr_un address;
    socklen_t size = local_address(&address, process_identity());
    long error = unix_open(&listener->socket, STREAM);

    if (!error)
        error = sys(SYS_bind, own_fd(&listener->socket), &address, size);
    return error ? error : sys(SYS_listen, own_fd(&listener->socket), SOMAXCONN);
}

static long listen_on_port(struct listener *listener, uint16_t port)
{
    struct own_fd *socket = &listener->socket;
    long error =
        own_adopt(socket, sys(SYS_socket, endpoint_family(&listener->endpoint), STREAM, 0));

    /* Control channels that it accepted earlier may still have the port. */
    if (!error && port)
        error = sys_set_option(own_fd(socket), SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error)
        error = bind_to(own_fd(socket), listener->endpoint, port);
    if (!error)
        error = sys(SYS_listen, own_fd(socket), SOMAXCONN);
    if (error)
        own_close(socket);
    else
        sys_get_endpoint(SYS_getsockname, own_fd(socket), &listener->endpoint);
    return error;
}

static long listen_on_network(struct listener *listener)
{
    long error = -EADDRINUSE;

    for (unsigned port = settings.ports.first; port <= settings.ports.last && error == -EADDRINUSE;
         port++)
        error = listen_on_port(listener, (uint16_t)port);
    return error;
}

static long start(struct listener *listener)
{
    int family = listener->local ? AF_UNIX : endpoint_family(&listener->endpoint);
    long error = listener->local ? listen_locally(listener) : listen_on_network(listener);

    if (!error)
        error = own_adopt(&listener->sender, sys(SYS_socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!error && !listener->local)
        error = bind_to(own_fd(&listener->sender), listener->endpoint, 0);
    if (!error && !listener->local)
        error = refusal_watch(&listener->sender, family);
    return error ? error : service_watch(&listener->socket, EPOLLIN, admit);
}

static struct listener *find(const struct endpoint *address)
{
    for (struct listener *listener = listeners; listener; listener = listener->next)
        if (address ? !listener->local && endpoint_same_address(address, &listener->endpoint)
                    : listener->local)
            return listener;
    return NULL;
}

enum reason listener_open(const struct endpoint *address, uint16_t *port, int *sender)
{
    struct listener *listener = find(address);

    if (!listener) {
        listener = heap_new(struct listener);
        if (!listener)
            return REASON_NO_RESOURCES;
        listener->local = !address;
        if (address)
            listener->endpoint = *address;

        long error = start(listener);
        if (error) {
            free_listener(listener);
            return reason_from_error(error);
        }
        listener->task.run = update;
        task_schedule(&listener->task, DELAY_1_S);
        LL_PREPEND(listeners, listener);
    }
    listener->deadline = deadline_after(HANDSHAKE_TIME);
    *port = listener->endpoint.port;
    *sender = own_fd(&listener->sender);
    return REASON_NONE;
}

/* An ICMP error for an earlier hello fails one send, in place of which it is reported. */
long listener_send(int sender, const void *hello, size_t length, const void *address,
                   socklen_t size)
{
    long result = -1;

    for (int tries = 0; result < 0 && tries < 2; tries++)
        result = sys(SYS_sendto, sender, hello, length, MSG_DONTWAIT | MSG_NOSIGNAL, address, size);
    return result;
}

static enum reason reason_for_dial(long error)
{
    if (!error || error == -EINPROGRESS)
        return REASON_NONE;
    return error == -ECONNREFUSED || error == -EAGAIN ? REASON_NO_PEER : reason_from_error(error);
}

enum reason listener_dial_local(uint64_t identity, struct own_fd *socket)
{
    struct sockaddr_un address;
    socklen_t size = local_address(&address, identity);
    long error = unix_open(socket, STREAM);

    return reason_for_dial(error ? error : sys(SYS_connect, own_fd(socket), &address, size));
}

enum reason listener_dial_network(struct tuple *tuple, struct own_fd *socket)
{
    union socket_address address;
    socklen_t size = endpoint_to_sockaddr(&tuple->remote, &address);
    long error = own_adopt(socket, sys(SYS_socket, endpoint_family(&tuple->remote), STREAM, 0));

    if (!error)
        error = bind_to(own_fd(socket), tuple->local, 0);
    if (!error) {
        sys_get_endpoint(SYS_getsockname, own_fd(socket), &tuple->local);
        error = sys(SYS_connect, own_fd(socket), &address, size);
    }
    return reason_for_dial(error);
}
