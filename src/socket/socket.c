#include "socket/socket.h"

#include <string.h>

#include "memory/containers.h"
#include "socket/account.h"

PER_PROCESS struct object_pool all_sockets;

static void notify_from_link(struct lane_owner *owner)
{
    struct socket *socket = CONTAINER_OF(owner, struct socket, owner);

    if (unlikely(load_relaxed(&socket->wants_event)) &&
        atomic_exchange(&socket->wants_event, false))
        task_schedule(&owner->task, DELAY_20_MS);
    socket_notify_watchers(socket);
}

/* Other threads read these without the lock, so they are set only once. */
static void construct(struct socket *socket)
{
    if (socket->owner.notify)
        return;
    socket->descriptor.kind = DESCRIPTOR_SOCKET;
    socket->owner.notify = notify_from_link;
}

static void start_afresh(struct socket *socket, enum phase phase)
{
    memset(&socket->phase, 0, sizeof *socket - offsetof(struct socket, phase));
    socket->phase = phase;
    socket->record = &socket->private_record;
    socket->connection.reason = REASON_SHORT;
}

struct socket *socket_new(int fd)
{
    struct socket *socket = descriptor_reserve(fd) ? object_new(&all_sockets, struct socket) : NULL;

    if (!socket)
        return NULL;
    socket_lock(socket);
    construct(socket);
    start_afresh(socket, PHASE_FRESH);
    socket->epoch = process.epoch;
    socket->descriptor.fd = fd;
    socket->descriptor.aliases = 1;
    descriptor_set(fd, &socket->descriptor);
    return socket;
}

void socket_free(struct socket *socket)
{
    account_close(socket);
    socket->phase = PHASE_FREE;
    socket_unlock(socket);
    object_free(&all_sockets, socket);
}

void socket_inherit(struct socket *socket)
{
    struct socket parents = *socket;

    memset(socket, 0, offsetof(struct socket, phase));
    start_afresh(socket, parents.phase);
    construct(socket);
    object_adopt(&all_sockets, socket);
    socket->connector = parents.connector;
    socket->small_buffer = parents.small_buffer;
    socket->reports_unread = parents.reports_unread;
    socket->receive_timeout = parents.receive_timeout;
    socket->send_timeout = parents.send_timeout;
    socket->connection.tcp_only = parents.connection.tcp_only;
    socket->epoch = parents.epoch;
    socket->watched_at_fork = parents.watched_at_fork || (parents.managed && parents.registrations);
    /* The parent's waiters are out of reach, and would sleep on if this process upgraded. */
    if (parents.claim == CLAIM_CONTESTED || parents.watchers || parents.users ||
        parents.kernel_pollers)
        socket->claim = CLAIM_CONTESTED;
}

void socket_add_watcher(struct socket *socket, struct watcher *watcher)
{
    lock_take(&socket->watch_lock);
    DL_APPEND(socket->watchers, watcher);
    lock_release(&socket->watch_lock);
}

void socket_remove_watcher(struct socket *socket, struct watcher *watcher)
{
    lock_take(&socket->watch_lock);
    DL_DELETE(socket->watchers, watcher);
    lock_release(&socket->watch_lock);
}

bool socket_is_awaited_by_epoll(const struct socket *socket)
{
    for (const struct watcher *watcher = socket->watchers; watcher; watcher = watcher->next)
        if (watcher->is_awaited && load_relaxed(watcher->is_awaited))
            return true;
    return false;
}

void socket_notify_watchers(struct socket *socket)
{
    lock_take(&socket->watch_lock);
    for (struct watcher *watcher = socket->watchers; watcher; watcher = watcher->next)
        watcher->notify(watcher);
    lock_release(&socket->watch_lock);
}

void socket_update_watchers(struct socket *socket)
{
    for (struct watcher *watcher = socket->watchers, *next = NULL; watcher; watcher = next) {
        next = watcher->next;
        if (watcher->follow)
            watcher->follow(watcher);
    }
}

void socket_wake(struct socket *socket)
{
    socket->readiness.changes++;
    socket_notify_watchers(socket);
}
