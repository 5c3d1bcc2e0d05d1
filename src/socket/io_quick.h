/*
 * The common case, compiled into the entry points: a small message, on a connection that is fully
 * upgraded, with no wait. Anything else is NOT_OURS here, and goes to io.h.
 */
#pragma once

#include <pthread.h>

#include "runtime/real.h"
#include "socket/io.h"
#include "socket/wait.h"
#include "socket/window.h"
#include "util/copy.h"

/* 0 if there is nothing to send, or anything that needs a closer look. */
INLINE size_t quick_size(const struct iovec *parts, size_t count)
{
    size_t size = 0;

    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (unlikely(!part->iov_base || part->iov_len > CHUNK_SIZE))
            return 0;
        size += part->iov_len;
    }
    return size;
}

INLINE long send_quickly(int fd, const struct iovec *parts, size_t count, int flags)
{
    struct socket *socket = socket_peek(fd);

    if (!socket || !load_relaxed(&socket->readiness.writing) || thread.unusual)
        return NOT_OURS;

    size_t size = quick_size(parts, count);
    long result = NOT_OURS;

    socket_lock(socket);
    struct lane *lane = load_relaxed(&socket->readiness.writing);
    if (likely(lane && socket_is_named(socket, fd) && !(flags & KERNEL_FLAGS))) {
        struct backlog *backlog = &lane->backlog;
        uint64_t end = load_relaxed(&backlog->end);

        if (likely(size - 1 < CHUNK_SIZE - end % CHUNK_SIZE && end + size <= backlog->room)) {
            char *target = backlog_at(backlog, end);

            for (size_t i = 0; i < count; target += parts[i++].iov_len)
                copy_bytes(target, parts[i].iov_base, parts[i].iov_len);
            window_commit(socket, lane, size);
            window_follow_call(socket);
            result = (long)size;
        }
    }
    socket_unlock(socket);
    return result;
}

INLINE long receive_quickly(int fd, void *buffer, size_t size, int flags)
{
    struct socket *socket = socket_peek(fd);

    if (!socket || !load_relaxed(&socket->readiness.reading) || thread.unusual)
        return NOT_OURS;
    socket_lock(socket);

    long result = NOT_OURS;
    if (likely(socket->steady && socket_is_named(socket, fd) && buffer && size - 1 < SSIZE_MAX &&
               !(flags & (OTHER_QUEUES | MSG_PEEK | MSG_TRUNC)))) {
        uint64_t count = min_u64(window_bytes(socket, size), size);
        size_t length = 0;
        const char *data = count ? window_peek(socket, 0, &length) : NULL;

        if (likely(data && length >= count && (count == size || !(flags & MSG_WAITALL)))) {
            copy_bytes(buffer, data, count);
            window_consume(socket, count);
            window_follow_call(socket);
            result = (long)count;
        } else if (!count && socket->steady && wait_is_nonblocking(socket, flags) &&
                   !window_may_have_ended(socket)) {
            result = -EAGAIN;
        }
    }
    socket_unlock(socket);
    return result;
}
