#include "socket/wait.h"

#include <fcntl.h>
#include <linux/futex.h>

#include "base/clock.h"
#include "base/real.h"
#include "base/spin.h"
#include "socket/close.h"

/* What a waiter saw under the lock. */
struct lookout {
    struct socket *socket;
    struct channel *channel;
    unsigned changes;
    uint32_t wish; /* 0 if the channel cannot help it */
    const _Atomic uint64_t *gauge;
    uint64_t seen; /* the gauge's value that is no news: for credit, any up to this */
    const char *next_bytes;
    bool entrusted;
};

struct channel *wait_enter(struct socket *socket)
{
    socket->users++;
    socket->channel_users += socket->stream.channel != NULL;
    return socket->stream.channel;
}

void wait_exit(struct socket *socket, const struct channel *channel)
{
    socket->users--;
    if (channel && --socket->channel_users == 0 && unlikely(!socket->stream.channel))
        task_schedule(&socket->owner.task, DELAY_NONE);
}

INLINE struct lookout begin(struct socket *socket)
{
    socket->sleepers++;
    return (struct lookout){.socket = socket,
                            .channel = wait_enter(socket),
                            .changes = load_relaxed(&socket->readiness.changes)};
}

INLINE void end(struct lookout *lookout)
{
    if (lookout->entrusted)
        link_reclaim(lookout->channel->link);
    socket_lock(lookout->socket);
    lookout->socket->sleepers--;
    wait_exit(lookout->socket, lookout->channel);
}

static void abandon(void *argument)
{
    struct lookout *lookout = argument;

    end(lookout);
    socket_leave(lookout->socket);
}

INLINE bool has_news(const struct lookout *lookout)
{
    if (lookout->wish) {
        channel_poll(lookout->channel);

        uint64_t value = atomic_load(lookout->gauge);
        if (lookout->wish == BELL_DATA_FUTEX ? value != lookout->seen : value > lookout->seen)
            return true;
    }
    return atomic_load(&lookout->socket->readiness.changes) != lookout->changes;
}

/* With no deadline the kernel restarts this after a handler with SA_RESTART, as it does recv. */
static long sleep_on(_Atomic uint32_t *bell, uint32_t value, uint64_t deadline)
{
    struct timespec time = to_timespec(deadline);

    return sys(SYS_futex, bell, FUTEX_WAIT_BITSET, value, deadline == FOREVER ? NULL : &time, NULL,
               FUTEX_BITSET_MATCH_ANY);
}

static long sleep_cancellably(_Atomic uint32_t *bell, uint32_t value, uint64_t deadline)
{
    int type = 0;

    /* NOLINTNEXTLINE(cert-pos47-c): as libc does around a system call that may block. */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    long result = sleep_on(bell, value, deadline);
    pthread_setcanceltype(type, NULL);
    return result;
}

static _Atomic uint32_t *bell_of(const struct lookout *lookout)
{
    return lookout->channel ? lookout->channel->bell : &lookout->socket->bell;
}

static long sleep_for_news(struct lookout *lookout, uint64_t deadline)
{
    struct channel *channel = lookout->channel;
    uint32_t value = lookout->wish ? channel->operations->listen(channel, lookout->wish)
                                   : atomic_load(bell_of(lookout));

    if (lookout->wish && !channel->shares_memory) {
        link_entrust(channel->link);
        lookout->entrusted = true;
    }
    if (has_news(lookout))
        return 0;
    counter_add(sleeps, 1);
    return sleep_cancellably(bell_of(lookout), value, deadline);
}

static bool spin_for_news(const struct lookout *lookout)
{
    struct spin spin;

    for (spin_begin(&spin, FOREVER); spin_again(&spin);) {
        /* Otherwise the bytes would start to cross between the cores only after the news had. */
        __builtin_prefetch(lookout->next_bytes);
        if (has_news(lookout)) {
            spin_succeed(&spin);
            return true;
        }
    }
    return false;
}

static uint64_t deadline_of(const struct socket *socket, struct wait *wait)
{
    struct timeval timeout = {0};

    if (!wait->timed) {
        sys(SYS_getsockopt, socket_fd(socket), SOL_SOCKET,
            wait->for_room ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, &(socklen_t){sizeof timeout});

        uint64_t duration =
            to_duration((uint64_t)timeout.tv_sec, (uint64_t)timeout.tv_usec * MICROSECONDS);
        wait->deadline = duration ? deadline_after(duration) : FOREVER;
        wait->timed = true;
    }
    return wait->deadline == FOREVER && wait->has_progress ? FOREVER - 1 : wait->deadline;
}

static void choose_gauge(struct lookout *lookout, bool for_room)
{
    const struct socket *socket = lookout->socket;

    if (!lookout->channel)
        return;
    if (for_room && load_relaxed(&socket->readiness.writing)) {
        lookout->wish = BELL_ROOM_FUTEX;
        lookout->gauge = lookout->channel->credited;
        lookout->seen = max_u64(backlog_writable_at(&lookout->channel->backlog), 1) - 1;
    } else if (!for_room && load_relaxed(&socket->readiness.reading)) {
        lookout->wish = BELL_DATA_FUTEX;
        lookout->gauge = lookout->channel->landed;
        lookout->seen = socket->stream.in.landed;
        if (lookout->channel->shares_memory && lookout->seen % CHUNK_SIZE)
            lookout->next_bytes =
                lookout->channel->operations->locate(lookout->channel, lookout->seen, &(size_t){0});
    }
}

int wait_for_change(struct socket *socket, struct wait *wait)
{
    struct lookout lookout = begin(socket);

    choose_gauge(&lookout, wait->for_room);
    if (lookout.wish) {
        socket_unlock(socket);
        if (UNDO_IF_ABANDONED(spin_for_news(&lookout), abandon, &lookout)) {
            end(&lookout);
            return 0;
        }
        socket_lock(socket);
    }

    uint64_t deadline = deadline_of(socket, wait);
    socket_unlock(socket);

    long result = UNDO_IF_ABANDONED(sleep_for_news(&lookout, deadline), abandon, &lookout);
    end(&lookout);
    return result == -ETIMEDOUT ? -EAGAIN : result == -EINTR ? -EINTR : 0;
}

bool wait_quietly(struct socket *socket, uint64_t deadline)
{
    if (!time_until(deadline))
        return false;

    struct lookout lookout = begin(socket);
    uint32_t value = atomic_load(bell_of(&lookout));

    socket_unlock(socket);
    (void)UNDO_IF_ABANDONED(sleep_on(bell_of(&lookout), value, deadline), abandon, &lookout);
    end(&lookout);
    return true;
}

bool wait_is_forbidden(const struct socket *socket, int flags)
{
    if (flags & MSG_DONTWAIT)
        return true;
    if (likely(!socket_was_forked(socket)))
        return socket->nonblocking;
    return sys(SYS_fcntl, socket_fd(socket), F_GETFL) & O_NONBLOCK;
}

void wait_disturb(struct socket *socket)
{
    socket->readiness.changes++;
    socket->bell += BELL_RING;
    if (socket->channel)
        atomic_fetch_add(socket->channel->bell, BELL_RING);
}
