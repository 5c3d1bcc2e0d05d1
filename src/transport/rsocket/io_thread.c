#include "transport/rsocket/io_thread.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "config/settings.h"
#include "memory/heap.h"
#include "protocol/known_bytes.h"
#include "runtime/fork_lock.h"
#include "runtime/real.h"
#include "stats/counters.h"
#include "transport/rsocket/redirect.h"
#include "util/clock.h"

/* Anyone can connect to an rsocket. The oldest that still owes a token makes way for the next. */
enum { PENDING_MAX = 4, LISTEN_BACKLOG = 4 };

/*
 * librdmacm would ask for 64, and does not connect if that is refused. irdma on an X722 allows 48,
 * and some versions of hns copy no more than 32 safely. An accepted rsocket inherits the number.
 */
enum { INLINE_BYTES = 32 };

/* More than the 128 KiB that an rsocket buffers, in pieces of over a packet. */
enum { PROBE_BYTES = 144 << 10, PROBE_PIECE_MAX = 9001 };

/* What a passive I/O thread polls: its listeners, and accepted rsockets that owe a token. */
struct acceptor {
    struct pollfd listeners[INVITED_ADDRESSES_MAX];
    struct pollfd pending[PENDING_MAX];
};

static void report_stage(struct io_thread *io, enum io_thread_stage stage)
{
    lock_take(&io->lock);
    io->stage = stage;
    if (io->client)
        task_schedule(&io->client->stage_changed, DELAY_NONE);
    lock_release(&io->lock);
}

static bool is_wanted(struct io_thread *io)
{
    lock_take(&io->lock);
    bool wanted = io->client;
    lock_release(&io->lock);
    return wanted;
}

/* A sleeping rpoll can miss the steps of a connect, which librdmacm's own thread also takes. */
static bool await_progress(struct io_thread *io, struct pollfd *entries, nfds_t count)
{
    while (is_wanted(io)) {
        if (rsockets.rpoll(entries, count, 0) > 0)
            return true;
        thread_nap(WAKE_TIME);
    }
    return false;
}

static void close_socket(int *socket)
{
    if (*socket >= 0)
        rsockets.rclose(*socket);
    *socket = -1;
}

static int make_nonblocking(int socket)
{
    if (socket >= 0 && rsockets.rfcntl(socket, F_SETFL, O_NONBLOCK) != 0)
        close_socket(&socket);
    return socket;
}

static int open_socket(struct io_thread *io, const union socket_address *address)
{
    /* The first call reads librdmacm's configuration files. */
    int socket =
        make_nonblocking(WITH_FORK_LOCK(rsockets.rsocket(address->any.sa_family, SOCK_STREAM, 0)));
    uint32_t size = INLINE_BYTES;
    int traffic_class = settings_traffic_class(0); /* without one, rdma_cm takes the host's */

    if (socket < 0) {
        io->failure = rdma_core_failure("rsocket");
        return socket;
    }
    rsockets.rsetsockopt(socket, SOL_RDMA, RDMA_INLINE, &size, sizeof size);
    /* Only a recent librdmacm takes this. It reads an int, and passes it on as the size says. */
    if (traffic_class)
        rsockets.rsetsockopt(socket, IPPROTO_IP, IP_TOS, &traffic_class, sizeof(uint8_t));
    return socket;
}

static bool send_token(struct io_thread *io, int socket)
{
    struct pollfd entry = {socket, POLLOUT, 0};

    return await_progress(io, &entry, 1) && entry.revents == POLLOUT &&
           rsockets.rsend(socket, io->invitation.token, TOKEN_SIZE, 0) == TOKEN_SIZE;
}

static int connect_to_peer(struct io_thread *io)
{
    for (unsigned i = 0; i < io->invitation.count && is_wanted(io); i++) {
        union socket_address address;
        socklen_t size = endpoint_to_sockaddr(&io->invitation.addresses[i], &address);
        int socket = open_socket(io, &address);

        if (socket >= 0 &&
            (rsockets.rconnect(socket, &address.any, size) == 0 || errno == EINPROGRESS) &&
            send_token(io, socket))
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

static int listen_at(struct io_thread *io, struct endpoint *endpoint)
{
    union socket_address address;

    endpoint->port = 0;

    socklen_t size = endpoint_to_sockaddr(endpoint, &address);
    int socket = open_socket(io, &address);
    if (socket >= 0 &&
        (rsockets.rbind(socket, &address.any, size) != 0 ||
         rsockets.rlisten(socket, LISTEN_BACKLOG) != 0 || !find_name(socket, endpoint)))
        close_socket(&socket);
    return socket;
}

static void reject(int *candidate)
{
    counter_add(rejected, *candidate >= 0);
    close_socket(candidate);
}

/* The token is sent in one piece, so it arrives in one. */
static bool has_token(const struct io_thread *io, int candidate)
{
    uint8_t token[TOKEN_SIZE];

    return rsockets.rrecv(candidate, token, TOKEN_SIZE, 0) == TOKEN_SIZE &&
           invitation_matches(&io->invitation, token);
}

static int accept_invited(struct io_thread *io, struct acceptor *acceptor, unsigned *arrivals)
{
    for (unsigned i = 0; i < PENDING_MAX; i++) {
        int *candidate = &acceptor->pending[i].fd;
        int socket = *candidate;

        if (socket < 0 || !acceptor->pending[i].revents)
            continue;
        if (has_token(io, socket)) {
            *candidate = -1;
            return socket;
        }
        reject(candidate);
    }
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        if (acceptor->listeners[i].fd < 0 || !acceptor->listeners[i].revents)
            continue;

        struct pollfd *place = &acceptor->pending[(*arrivals)++ % PENDING_MAX];
        reject(&place->fd);
        place->fd = make_nonblocking(rsockets.raccept(acceptor->listeners[i].fd, NULL, NULL));
    }
    return -1;
}

static void close_acceptor(struct acceptor *acceptor)
{
    for (unsigned i = 0; i < PENDING_MAX; i++)
        reject(&acceptor->pending[i].fd);
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        int *listener = &acceptor->listeners[i].fd;

        /* rclose would leak those that are still queued. */
        for (int late = 0; *listener >= 0 && (late = rsockets.raccept(*listener, NULL, NULL)) >= 0;)
            reject(&late);
        close_socket(listener);
    }
}

static int accept_from_peer(struct io_thread *io)
{
    struct acceptor acceptor;
    unsigned arrivals = 0;
    int socket = -1;

    for (unsigned i = 0; i < PENDING_MAX; i++)
        acceptor.pending[i] = (struct pollfd){-1, POLLIN, 0};
    for (unsigned i = 0; i < INVITED_ADDRESSES_MAX; i++) {
        bool invited = i < io->invitation.count;

        acceptor.listeners[i] =
            (struct pollfd){invited ? listen_at(io, &io->invitation.addresses[i]) : -1, POLLIN, 0};
    }
    report_stage(io, IO_THREAD_LISTENING);
    while (socket < 0 &&
           await_progress(io, (struct pollfd *)&acceptor, sizeof acceptor / sizeof(struct pollfd)))
        socket = accept_invited(io, &acceptor, &arrivals);
    close_acceptor(&acceptor);
    return socket;
}

/* Small pieces go inline, and one that wraps around librdmacm's buffer goes in two parts. */
static size_t next_piece(size_t done)
{
    return min_u64(done < KIB ? INLINE_BYTES - 1 : PROBE_PIECE_MAX, PROBE_BYTES - done);
}

static size_t bytes_of(ssize_t result)
{
    return result > 0 ? (size_t)result : 0;
}

/* Both ends send known bytes, and compare what they get. */
static enum reason probe(struct io_thread *io)
{
    uint8_t piece[PROBE_PIECE_MAX];

    for (size_t sent = 0, got = 0; sent < PROBE_BYTES || got < PROBE_BYTES;) {
        struct pollfd entry = {
            io->socket,
            (short)((sent < PROBE_BYTES ? POLLOUT : 0) | (got < PROBE_BYTES ? POLLIN : 0)), 0};

        if (!await_progress(io, &entry, 1) || entry.revents & (POLLERR | POLLHUP))
            return REASON_LINK_FAILED;
        known_bytes_fill(piece, sent, next_piece(sent));
        if (entry.revents & POLLOUT)
            sent += bytes_of(rsockets.rsend(io->socket, piece, next_piece(sent), 0));
        if (!(entry.revents & POLLIN))
            continue;

        ssize_t size = rsockets.rrecv(io->socket, piece, next_piece(got), 0);
        if (size == 0)
            return REASON_LINK_FAILED;
        if (!known_bytes_match(piece, got, bytes_of(size)))
            return REASON_GARBLED;
        got += bytes_of(size);
    }
    return REASON_NONE;
}

static short exchange(struct io_thread *io)
{
    short events = 0;

    lock_take(&io->lock);
    if (io->client)
        events = io->client->exchange(io->client);
    lock_release(&io->lock);
    return events;
}

static void serve(struct io_thread *io)
{
    struct pollfd entries[] = {{io->socket, 0, 0}, {own_fd(&io->waker), POLLIN, 0}};

    /* rpoll gets no timeout: one that expires leaves some versions spinning for ever. */
    while ((entries[0].events = exchange(io)) &&
           (rsockets.rpoll(entries, COUNT_OF(entries), -1) >= 0 || errno == EINTR) &&
           !(entries[0].revents & (POLLERR | POLLHUP)))
        if (entries[1].revents)
            sys_eventfd_clear(own_fd(&io->waker));
}

enum reason rsocket_why_ended(int socket)
{
    struct pollfd entry = {socket, POLLIN, 0};

    rsockets.rpoll(&entry, 1, 0);
    return entry.revents & POLLHUP ? REASON_PEER : REASON_LINK_FAILED;
}

/* Other threads may use the rsocket until the link has stopped this one. */
static void await_stop(struct io_thread *io)
{
    while (is_wanted(io))
        thread_nap(WAKE_TIME);
}

static void *run(void *argument)
{
    struct io_thread *io = argument;

    redirect_enter();
    job_submit(&io->prepare);
    while (io->prepared == REASON_PENDING)
        thread_nap(WAKE_TIME);
    if (io->prepared)
        io->failure = io->prepared;
    else
        io->socket = io->active ? connect_to_peer(io) : accept_from_peer(io);
    if (io->socket >= 0 && find_name(io->socket, &io->local) && !(io->failure = probe(io))) {
        report_stage(io, IO_THREAD_CONNECTED);
        serve(io);
        io->failure = rsocket_why_ended(io->socket);
    }
    report_stage(io, IO_THREAD_FAILED);
    await_stop(io);
    close_socket(&io->socket);
    job_submit(&io->finished);
    return NULL;
}

static void free_io_thread(struct job *job)
{
    struct io_thread *io = CONTAINER_OF(job, struct io_thread, finished);

    while (io->device_count)
        cm_device_release(io->devices[--io->device_count]);
    own_close(&io->waker);
    heap_delete(io);
}

static void prepare(struct job *job)
{
    struct io_thread *io = CONTAINER_OF(job, struct io_thread, prepare);
    enum reason reason = addresses_probe();

    for (const struct rdma_address *address = addresses_first();
         address && io->device_count < IO_THREAD_DEVICES_MAX; address = address->next) {
        address->device->users++;
        io->devices[io->device_count++] = address->device;
    }
    if (!reason && !io->active)
        reason = invitation_prepare(&io->invitation, &io->control);
    io->prepared = reason;
}

struct io_thread *io_thread_start(struct io_thread_client *client,
                                  const struct invitation *invitation,
                                  const struct endpoint *control)
{
    struct io_thread *io = heap_new(struct io_thread);

    if (!io)
        return NULL;
    *io = (struct io_thread){.failure = REASON_LINK_FAILED,
                             .socket = -1,
                             .control = *control,
                             .active = invitation,
                             .prepare.run = prepare,
                             .prepared = REASON_PENDING,
                             .client = client,
                             .finished.run = free_io_thread};
    if (invitation)
        io->invitation = *invitation;
    if (!own_adopt(&io->waker, sys(SYS_eventfd2, 0, EFD_NONBLOCK | EFD_CLOEXEC)) &&
        thread_start(run, io))
        return io;
    job_submit(&io->finished);
    return NULL;
}

void io_thread_wake(struct io_thread *io)
{
    sys_eventfd_signal(own_fd(&io->waker));
}

void io_thread_stop(struct io_thread *io)
{
    lock_take(&io->lock);
    io->client = NULL;
    /* Once the lock is released, `io` may be freed. */
    io_thread_wake(io);
    lock_release(&io->lock);
}

bool io_thread_has_lost_device(const struct io_thread *io)
{
    for (unsigned i = 0; io->prepared != REASON_PENDING && i < io->device_count; i++)
        if (io->devices[i]->removed)
            return true;
    return false;
}
