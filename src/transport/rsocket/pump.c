#include "transport/rsocket/pump.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "base/real.h"
#include "transport/rsocket/shelter.h"

#define NAP (2 * MILLISECONDS)

/* Anyone can connect to an rsocket. The oldest caller with no token yet makes way for the next. */
enum { CALLERS_MAX = 4, LISTEN_BACKLOG = 4 };

/* What a passive pump polls. */
struct reception {
    struct pollfd listeners[INVITED_ADDRESSES_MAX];
    struct pollfd callers[CALLERS_MAX];
};

static void announce(struct pump *pump, enum pump_stage stage)
{
    lock_take(&pump->lock);
    pump->stage = stage;
    if (pump->client)
        task_schedule(&pump->client->stage_changed, DELAY_NONE);
    lock_release(&pump->lock);
}

static bool is_wanted(struct pump *pump)
{
    lock_take(&pump->lock);
    bool wanted = pump->client;
    lock_release(&pump->lock);
    return wanted;
}

/* A sleeping rpoll can miss the steps of a connect, which librdmacm's own thread also takes. */
static bool await_progress(struct pump *pump, struct pollfd *entries, nfds_t count)
{
    while (is_wanted(pump)) {
        if (rsockets.rpoll(entries, count, 0) > 0)
            return true;
        thread_nap(NAP);
    }
    return false;
}

static void close_socket(int *socket)
{
    if (*socket >= 0)
        rsockets.rclose(*socket);
    *socket = -1;
}

static int without_blocking(int socket)
{
    if (socket >= 0 && rsockets.rfcntl(socket, F_SETFL, O_NONBLOCK) != 0)
        close_socket(&socket);
    return socket;
}

static int open_socket(struct pump *pump, const union socket_address *address)
{
    int socket = without_blocking(rsockets.rsocket(address->any.sa_family, SOCK_STREAM, 0));

    if (socket < 0)
        pump->failure = rdma_core_failure("rsocket");
    return socket;
}

static bool show_token(struct pump *pump, int socket)
{
    struct pollfd entry = {socket, POLLOUT, 0};

    return await_progress(pump, &entry, 1) && entry.revents == POLLOUT &&
           rsockets.rsend(socket, pump->invitation.token, TOKEN_SIZE, 0) == TOKEN_SIZE;
}

static int dial(struct pump *pump)
{
    for (unsigned i = 0; i < pump->invitation.count && is_wanted(pump); i++) {
        union socket_address address;
        socklen_t size = endpoint_to_sockaddr(&pump->invitation.addresses[i], &address);
        int socket = open_socket(pump, &address);

        if (socket >= 0 &&
            (rsockets.rconnect(socket, &address.any, size) == 0 || errno == EINPROGRESS) &&
            show_token(pump, socket))
            return socket;
        close_socket(&socket);
    }
    return -1;
}

static bool find_name(int socket, struct endpoint *endpoint)
{
    union socket_address address;

    return rsockets.rgetsockname(socket, &address.any, &(socklen_t){sizeof address}) == 0 &&
           endpoint_from_sockaddr(endpoint, &address.any);
}

static int listen_at(struct pump *pump, struct endpoint *endpoint)
{
    union socket_address address;

    endpoint->port = 0;

    socklen_t size = endpoint_to_sockaddr(endpoint, &address);
    int socket = open_socket(pump, &address);
    if (socket >= 0 &&
        (rsockets.rbind(socket, &address.any, size) != 0 ||
         rsockets.rlisten(socket, LISTEN_BACKLOG) != 0 || !find_name(socket, endpoint)))
        close_socket(&socket);
    return socket;
}

static void turn_away(int *caller)
{
    counter_add(rejected, *caller >= 0);
    close_socket(caller);
}

/* The token is sent in one piece, so it arrives in one. */
static bool has_token(const struct pump *pump, int caller)
{
    uint8_t token[TOKEN_SIZE];

    return rsockets.rrecv(caller, token, TOKEN_SIZE, 0) == TOKEN_SIZE &&
           invitation_matches(&pump->invitation, token);
}

static int take_invited(struct pump *pump, struct reception *reception, unsigned *arrivals)
{
    for (unsigned i = 0; i < CALLERS_MAX; i++) {
        int *caller = &reception->callers[i].fd;
        int socket = *caller;

        if (socket < 0 || !reception->callers[i].revents)
            continue;
        if (has_token(pump, socket)) {
            *caller = -1;
            return socket;
        }
        turn_away(caller);
    }
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        if (reception->listeners[i].fd < 0 || !reception->listeners[i].revents)
            continue;

        struct pollfd *place = &reception->callers[(*arrivals)++ % CALLERS_MAX];
        turn_away(&place->fd);
        place->fd = without_blocking(rsockets.raccept(reception->listeners[i].fd, NULL, NULL));
    }
    return -1;
}

static void close_reception(struct reception *reception)
{
    for (unsigned i = 0; i < CALLERS_MAX; i++)
        turn_away(&reception->callers[i].fd);
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        int *listener = &reception->listeners[i].fd;

        /* rclose would leak those that are still queued. */
        for (int late = 0; *listener >= 0 && (late = rsockets.raccept(*listener, NULL, NULL)) >= 0;)
            turn_away(&late);
        close_socket(listener);
    }
}

static int answer(struct pump *pump)
{
    struct reception reception;
    unsigned arrivals = 0;
    int socket = -1;

    for (unsigned i = 0; i < CALLERS_MAX; i++)
        reception.callers[i] = (struct pollfd){-1, POLLIN, 0};
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        bool invited = i < pump->invitation.count;

        reception.listeners[i] = (struct pollfd){
            invited ? listen_at(pump, &pump->invitation.addresses[i]) : -1, POLLIN, 0};
    }
    announce(pump, PUMP_LISTENING);
    while (socket < 0 && await_progress(pump, (struct pollfd *)&reception,
                                        sizeof reception / sizeof(struct pollfd)))
        socket = take_invited(pump, &reception, &arrivals);
    close_reception(&reception);
    return socket;
}

static short exchange(struct pump *pump)
{
    short events = 0;

    lock_take(&pump->lock);
    if (pump->client)
        events = pump->client->exchange(pump->client);
    lock_release(&pump->lock);
    return events;
}

static void serve(struct pump *pump)
{
    struct pollfd entries[] = {{pump->socket, 0, 0}, {pump->waker, POLLIN, 0}};
    uint64_t wakes = 0;

    /* rpoll gets no timeout: one that expires leaves some versions spinning for ever. */
    while ((entries[0].events = exchange(pump)) &&
           (rsockets.rpoll(entries, COUNT_OF(entries), -1) >= 0 || errno == EINTR) &&
           !(entries[0].revents & (POLLERR | POLLHUP)))
        if (entries[1].revents)
            sys(SYS_read, shelter_translate(pump->waker), &wakes, sizeof wakes);
}

/* Other threads may be using the rsocket until then. */
static void await_stop(struct pump *pump)
{
    while (is_wanted(pump))
        thread_nap(NAP);
}

static void *run(void *argument)
{
    struct pump *pump = argument;

    shelter_enter();
    pump->socket = pump->active ? dial(pump) : answer(pump);
    if (pump->socket >= 0 && find_name(pump->socket, &pump->local)) {
        announce(pump, PUMP_CONNECTED);
        serve(pump);
    }
    announce(pump, PUMP_FAILED);
    await_stop(pump);
    close_socket(&pump->socket);
    task_schedule(&pump->finished, DELAY_NONE);
    return NULL;
}

static void free_pump(struct task *task)
{
    struct pump *pump = CONTAINER_OF(task, struct pump, finished);

    while (pump->device_count)
        device_release(pump->devices[--pump->device_count]);
    shelter_release(pump->waker);
    heap_delete(pump);
}

struct pump *pump_start(struct pump_client *client, const struct invitation *invitation,
                        bool active)
{
    struct pump *pump = heap_new(struct pump);

    if (!pump)
        return NULL;
    *pump = (struct pump){.failure = REASON_LINK_FAILED,
                          .invitation = *invitation,
                          .active = active,
                          .client = client,
                          .waker = shelter_adopt(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
                          .finished.run = free_pump};
    for (const struct rdma_address *address = devices_first_address();
         address && pump->device_count < PUMP_DEVICES_MAX; address = address->next)
        pump->devices[pump->device_count++] = device_acquire(address->device->context);
    if (pump->waker >= 0 && thread_start(run, pump))
        return pump;
    free_pump(&pump->finished);
    return NULL;
}

void pump_wake(struct pump *pump)
{
    sys(SYS_write, shelter_translate(pump->waker), &(uint64_t){1}, sizeof(uint64_t));
}

void pump_stop(struct pump *pump)
{
    lock_take(&pump->lock);
    pump->client = NULL;
    lock_release(&pump->lock);
    pump_wake(pump);
}

bool pump_has_lost_device(const struct pump *pump)
{
    for (unsigned i = 0; i < pump->device_count; i++)
        if (pump->devices[i]->removed)
            return true;
    return false;
}
