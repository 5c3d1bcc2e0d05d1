#include "socket/wait.h"

#include <fcntl.h>

#include "runtime/real.h"
#include "runtime/spin.h"
#include "socket/close.h"
#include "socket/step.h"
#include "socket/unseen.h"
#include "util/clock.h"

/* What a waiter saw under the lock. */
struct waiter {
    struct socket *socket;
    struct lane *lane;
    unsigned changes;
    uint32_t interest; /* 0 if the lane cannot help it */
    const _Atomic uint64_t *counter;
    uint64_t seen; /* the counter's value that is no news: for credit, any up to this */
    const char *next_bytes;
    bool delegated;
};

struct lane *wait_enter(struct socket *socket)
{
    socket->users++;
    socket->lane_users += socket_lane(socket) != NULL;
    return socket_lane(socket);
}

static void leave(struct socket *socket, const struct lane *lane)
{
    socket->users--;
    if (lane && --socket->lane_users == 0 && unlikely(!socket_lane(socket)))
        task_schedule(&socket->owner.task, DELAY_NONE);
}

void wait_exit(struct socket *socket, const struct lane *lane)
{
    unseen_note_look(socket);
    leave(socket, lane);
}

INLINE struct waiter begin(struct socket *socket)
{
    socket->sleepers++;
    return (struct waiter){.socket = socket,
                           .lane = wait_enter(socket),
                           .changes = load_relaxed(&socket->readiness.changes)};
}

INLINE void end(struct waiter *waiter)
{
    if (waiter->delegated)
        context_undelegate(waiter->lane->link->context);
    socket_lock(waiter->socket);
    waiter->socket->sleepers--;
    waiter->socket->lane_sleepers -= waiter->interest != 0;
    if (waiter->interest == WAKE_ROOM_FUTEX) {
        waiter->socket->room_waiters--;
        waiter->socket->unseen.refused_at = 0;
        leave(waiter->socket, waiter->lane);
    } else {
        wait_exit(waiter->socket, waiter->lane);
    }
}

static void abandon(void *argument)
{
    struct waiter *waiter = argument;

    end(waiter);
    socket_leave(waiter->socket);
}

INLINE bool has_news(const struct waiter *waiter)
{
    if (waiter->interest) {
        lane_poll(waiter->lane);

        uint64_t value = atomic_load(waiter->counter);
        if (waiter->interest == WAKE_DATA_FUTEX ? value != waiter->seen : value > waiter->seen)
            return true;
    }
    return atomic_load(&waiter->socket->readiness.changes) != waiter->changes;
}

/* With no deadline the kernel restarts this after a handler with SA_RESTART, as it does recv. */
static long sleep_on(_Atomic uint32_t *wake_word, uint32_t value, uint64_t deadline)
{
    return INTERRUPTIBLE(sys_futex_wait(wake_word, 0, value, deadline));
}

static long sleep_cancellably(_Atomic uint32_t *wake_word, uint32_t value, uint64_t deadline)
{
    int type = 0;

    /* NOLINTNEXTLINE(cert-pos47-c): as libc does around a system call that may block. */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    long result = sleep_on(wake_word, value, deadline);
    pthread_setcanceltype(type, NULL);
    return result;
}

static _Atomic uint32_t *wake_word_of(const struct waiter *waiter)
{
    return waiter->interest ? waiter->lane->wake_word : &waiter->socket->wake_word;
}

static long sleep_for_news(struct waiter *waiter, uint64_t deadline)
{
    struct lane *lane = waiter->lane;
    uint32_t value = waiter->interest ? lane->operations->listen(lane, waiter->interest)
                                      : atomic_load(wake_word_of(waiter));

    if (waiter->interest && !lane->shares_memory) {
        context_delegate(lane->link->context);
        waiter->delegated = true;
    }
    if (has_news(waiter))
        return 0;
    counter_add(sleeps, 1);
    return sleep_cancellably(wake_word_of(waiter), value, deadline);
}

static bool spin_for_news(const struct waiter *waiter)
{
    struct spin spin;

    for (spin_begin(&spin, FOREVER); spin_again(&spin);) {
        /* Otherwise the bytes would start to cross between the cores only after the news had. */
        __builtin_prefetch(waiter->next_bytes);
        if (has_news(waiter)) {
            spin_succeed(&spin);
            return true;
        }
    }
    return false;
}

static struct timeout *timeout_of(struct socket *socket, const struct wait *wait)
{
    return wait->for_room ? &socket->send_timeout : &socket->receive_timeout;
}

static uint64_t kernel_timeout(int fd, int name)
{
    struct timeval time = {0};

    sys(SYS_getsockopt, fd, SOL_SOCKET, name, &time, &(socklen_t){sizeof time});

    uint64_t duration = to_duration((uint64_t)time.tv_sec, (uint64_t)time.tv_usec * MICROSECONDS);
    return duration ? duration : FOREVER;
}

static uint64_t deadline_of(struct socket *socket, struct wait *wait)
{
    struct timeout *timeout = timeout_of(socket, wait);

    if (!wait->timed) {
        /* Another process that holds the socket may have changed it. */
        if (!timeout->duration || socket_was_forked(socket))
            timeout->duration =
                kernel_timeout(socket_fd(socket), wait->for_room ? SO_SNDTIMEO : SO_RCVTIMEO);
        wait->deadline = deadline_after(timeout->duration);
        wait->timed = true;
    }
    return wait->deadline == FOREVER && wait->has_progress ? FOREVER - 1 : wait->deadline;
}

static void choose_counter(struct waiter *waiter, bool for_room)
{
    const struct socket *socket = waiter->socket;

    if (!waiter->lane)
        return;
    if (for_room && load_relaxed(&socket->readiness.writing)) {
        waiter->interest = WAKE_ROOM_FUTEX;
        waiter->counter = waiter->lane->credited;
        waiter->seen = max_u64(backlog_writable_at(&waiter->lane->backlog), 1) - 1;
    } else if (!for_room && load_relaxed(&socket->readiness.reading)) {
        waiter->interest = WAKE_DATA_FUTEX;
        waiter->counter = waiter->lane->landed;
        waiter->seen = socket->connection.receive.landed;
        if (waiter->lane->shares_memory && waiter->seen % CHUNK_SIZE)
            waiter->next_bytes =
                waiter->lane->operations->locate(waiter->lane, waiter->seen, &(size_t){0});
    }
}

int wait_for_change(struct socket *socket, struct wait *wait)
{
    if (unlikely(timeout_of(socket, wait)->is_negative) && !wait->timed)
        return -EAGAIN;

    struct waiter waiter = begin(socket);
    choose_counter(&waiter, wait->for_room);
    if (waiter.interest) {
        socket->lane_sleepers++;
        socket->room_waiters += waiter.interest == WAKE_ROOM_FUTEX;
        socket_unlock(socket);
        if (UNDO_IF_ABANDONED(spin_for_news(&waiter), abandon, &waiter)) {
            end(&waiter);
            return 0;
        }
        socket_lock(socket);
    }

    uint64_t deadline = deadline_of(socket, wait);
    socket_unlock(socket);

    long result = UNDO_IF_ABANDONED(sleep_for_news(&waiter, deadline), abandon, &waiter);
    end(&waiter);
    return result == -ETIMEDOUT ? -EAGAIN : result == -EINTR ? -EINTR : 0;
}

bool wait_quietly(struct socket *socket, uint64_t deadline)
{
    if (!time_until(deadline))
        return false;

    struct waiter waiter = begin(socket);
    uint32_t value = atomic_load(wake_word_of(&waiter));

    socket_unlock(socket);
    (void)UNDO_IF_ABANDONED(sleep_on(wake_word_of(&waiter), value, deadline), abandon, &waiter);
    end(&waiter);
    return true;
}

/* It steps by itself, since the service thread may have died. */
void wait_for_kernel(struct socket *socket)
{
    while (!connection_is_plain(&socket->connection)) {
        wait_quietly(socket, deadline_after(SECONDS));
        socket_update(socket);
    }
}

bool wait_is_forbidden(const struct socket *socket, int flags)
{
    if (flags & MSG_DONTWAIT)
        return true;
    if (likely(socket->managed || !socket_was_forked(socket)))
        return socket->nonblocking;
    return sys(SYS_fcntl, socket_fd(socket), F_GETFL) & O_NONBLOCK;
}

void wait_invalidate(struct socket *socket)
{
    socket->readiness.changes++;
    socket->wake_word += WAKE_COUNT_ONE;
    if (socket->lane)
        atomic_fetch_add(socket->lane->wake_word, WAKE_COUNT_ONE);
}
