#include "socket/wait.h"

#include <fcntl.h>

#include "runtime/real.h"
#include "runtime/spin.h"
#include "socket/close.h"
#include "socket/step.h"

struct sleep {
    struct interest interest;
    struct waiter waiter;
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
    socket_note_look(socket);
    leave(socket, lane);
}

INLINE bool has_events(const struct interest *interest)
{
    const struct lane *lane = interest->lane;

    return (interest->sides & 1 << FOR_BYTES && atomic_load(lane->landed) > interest->landed) ||
           (interest->sides & 1 << FOR_ROOM &&
            atomic_load(lane->credited) >= max_u64(backlog_writable_at(&lane->backlog), 1)) ||
           atomic_load(&interest->socket->readiness.changes) != interest->changes;
}

/* The event may be another waiter's, but have used up the request that they share. */
static void notify(struct watcher *watcher)
{
    struct interest *interest = (struct interest *)watcher;

    if (!has_events(interest) && interest->sides && !interest->is_direct)
        lane_listen(interest->lane, interest->sides, 0, &interest->ringing);
    if (has_events(interest))
        waiter_wake(interest->waiter);
}

static void prepare(struct interest *interest, unsigned events, uint64_t landed)
{
    interest->changes = load_relaxed(&interest->socket->readiness.changes);
    interest->sides = interest->lane ? socket_sides(interest->socket, events) : 0;
    interest->landed = landed;
    interest->ringing = 0;
    interest->is_direct = !interest->sides;
}

static void watch(struct interest *interest, struct waiter *waiter)
{
    interest->watcher = (struct watcher){.notify = notify};
    interest->waiter = waiter;
    socket_add_watcher(interest->socket, &interest->watcher);
}

void interest_add(struct interest *interest, struct waiter *waiter, unsigned events,
                  uint64_t doorbell)
{
    prepare(interest, events, load_relaxed(&interest->socket->connection.receive.consumed));
    if (interest->sides)
        interest->is_direct =
            lane_listen(interest->lane, interest->sides, doorbell, &interest->ringing);
    watch(interest, waiter);
    /* An event since the request has found no watcher. */
    notify(&interest->watcher);
}

void interest_remove(struct interest *interest)
{
    socket_remove_watcher(interest->socket, &interest->watcher);
    if (interest->ringing)
        lane_stop_ringing(interest->lane, &interest->ringing);
}

static bool waits_for_room(const struct interest *interest)
{
    return interest->sides == 1 << FOR_ROOM;
}

static void begin(struct interest *interest, struct socket *socket, unsigned events)
{
    interest->socket = socket;
    interest->lane = wait_enter(socket);
    prepare(interest, events, socket->connection.receive.landed);
    socket->room_waiters += waits_for_room(interest);
}

/* A sender's wait is no sign that the program would notice bytes. */
static void end(const struct interest *interest)
{
    struct socket *socket = interest->socket;

    if (!waits_for_room(interest)) {
        wait_exit(socket, interest->lane);
        return;
    }
    socket->room_waiters--;
    socket->refused_at = 0;
    leave(socket, interest->lane);
}

static void end_sleep(struct sleep *sleep)
{
    waiter_leave(&sleep->waiter);
    socket_lock(sleep->interest.socket);
    interest_remove(&sleep->interest);
    waiter_destroy(&sleep->waiter);
    end(&sleep->interest);
}

static void abandon(void *argument)
{
    struct sleep *sleep = argument;

    thread.futex = NULL;
    end_sleep(sleep);
    socket_leave(sleep->interest.socket);
}

static bool spin_for_event(struct interest *interest)
{
    struct lane *lane = interest->lane;
    const char *next_bytes = NULL;
    bool found = false;
    struct spin spin;

    if (interest->sides != 1 << FOR_BYTES || !spin_begin(&spin, FOREVER))
        return false;
    if (lane->shares_memory && interest->landed % CHUNK_SIZE)
        next_bytes = lane->operations->locate(lane, interest->landed, &(size_t){0});
    socket_unlock(interest->socket);
    while (!found && spin_again(&spin)) {
        /* Otherwise the bytes would start to cross between the cores only after their count had. */
        __builtin_prefetch(next_bytes);
        lane_poll(lane);
        found = has_events(interest);
    }
    spin_end(&spin, found);
    socket_lock(interest->socket);
    return found;
}

static long sleep_for_event(struct sleep *sleep, enum side side, uint64_t deadline)
{
    struct interest *interest = &sleep->interest;
    struct waiter *waiter = &sleep->waiter;
    struct lane *lane = interest->lane;
    struct pollfd entries[WAITER_ENTRIES];

    waiter_init(waiter);
    if (interest->sides && lane->shares_memory) {
        interest->is_direct = true;
        waiter->futex = &lane->wakes[side].word;
        waiter->futex_value = lane_listen_on_futex(lane, side);
    }
    watch(interest, waiter);
    notify(&interest->watcher);
    socket_unlock(interest->socket);
    if (!interest->is_direct)
        waiter_join(waiter, lane->link->context);

    long result =
        UNDO_IF_ABANDONED(waiter_sleep(waiter, entries, 0, deadline, NULL), abandon, sleep);
    end_sleep(sleep);
    return result;
}

static struct timeout *timeout_of(struct socket *socket, const struct wait *wait)
{
    return wait->side == FOR_ROOM ? &socket->send_timeout : &socket->receive_timeout;
}

static uint64_t kernel_timeout(int fd, int name)
{
    struct timeval time = {0};

    sys(SYS_getsockopt, fd, SOL_SOCKET, name, &time, &(socklen_t){sizeof time});
    uint64_t duration = to_duration((uint64_t)time.tv_sec, (uint64_t)time.tv_usec * MICROSECONDS);
    return duration ? duration : FOREVER;
}

/* Another process that holds the socket may have changed the time-out. */
static uint64_t deadline_of(struct socket *socket, struct wait *wait)
{
    struct timeout *timeout = timeout_of(socket, wait);

    if (!wait->timed) {
        if (!timeout->duration || socket_was_forked(socket))
            timeout->duration = kernel_timeout(socket_fd(socket),
                                               wait->side == FOR_ROOM ? SO_SNDTIMEO : SO_RCVTIMEO);
        wait->deadline = deadline_after(timeout->duration);
        wait->timed = true;
    }
    return wait->deadline;
}

/* As in the kernel, a call with a time-out never starts over. */
int wait_interruption(struct socket *socket, struct wait *wait)
{
    if (!thread.signal)
        return 0;
    return thread.signal == SIGNAL_RESTARTS && deadline_of(socket, wait) == FOREVER ? RESTART
                                                                                    : -EINTR;
}

int wait_for_change(struct socket *socket, struct wait *wait)
{
    struct sleep sleep;

    if (unlikely(timeout_of(socket, wait)->is_negative) && !wait->timed)
        return -EAGAIN;
    if (unlikely(thread.signal))
        return wait_interruption(socket, wait);
    begin(&sleep.interest, socket, wait->side == FOR_ROOM ? WRITABLE : READABLE);
    if (spin_for_event(&sleep.interest)) {
        end(&sleep.interest);
        return 0;
    }

    /* The kernel restarts a sleep for a handler with no wrapper, unless the sleep has a deadline.
     */
    uint64_t deadline = min_u64(deadline_of(socket, wait), FOREVER - wait->has_moved);
    long result = sleep_for_event(&sleep, wait->side, deadline);
    if (result == -ETIMEDOUT)
        return -EAGAIN;
    if (result != -EINTR)
        return 0;
    if (thread.signal)
        return wait_interruption(socket, wait);
    /* The handler has no wrapper. Only ppoll cannot tell if it restarts calls, as libc's own do. */
    return sleep.waiter.doorbell && deadline == FOREVER ? 0 : -EINTR;
}

bool wait_quietly(struct socket *socket, uint64_t deadline)
{
    struct sleep sleep;

    if (!time_until(deadline))
        return false;
    begin(&sleep.interest, socket, 0);
    waiter_init(&sleep.waiter);
    watch(&sleep.interest, &sleep.waiter);
    socket_unlock(socket);
    (void)UNDO_IF_ABANDONED((waiter_sleep_quietly(&sleep.waiter, deadline), 0), abandon, &sleep);
    end_sleep(&sleep);
    return true;
}

/* It steps by itself, since the service thread may have died. */
void wait_for_kernel(struct socket *socket)
{
    while (!connection_is_plain(&socket->connection)) {
        wait_quietly(socket, deadline_after(OWN_THREAD_PATIENCE));
        socket_update(socket);
    }
}

bool wait_is_nonblocking(const struct socket *socket, int flags)
{
    if (flags & MSG_DONTWAIT)
        return true;
    if (likely(socket->managed || (!socket_was_forked(socket) && socket->claim != CLAIM_SHARED)))
        return socket->nonblocking;
    return sys(SYS_fcntl, socket_fd(socket), F_GETFL) & O_NONBLOCK;
}
