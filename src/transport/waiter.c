#include "transport/waiter.h"

#include <linux/futex.h>

#include "runtime/real.h"
#include "runtime/wake.h"
#include "stats/counters.h"

/* The low bits of `state`. */
enum { WOKEN = 1, ON_FUTEX = 2, IN_POLL = 4 };

/* In place of a result: nothing has happened that concerns the caller. */
#define SLEEP_ON LONG_MAX

void waiter_init(struct waiter *waiter)
{
    atomic_init(&waiter->state, 0);
    waiter->futex = &waiter->state;
    waiter->doorbell = NULL;
    waiter->count = 0;
}

void waiter_destroy(struct waiter *waiter)
{
    if (waiter->doorbell)
        doorbell_release(waiter->doorbell);
}

static struct doorbell *doorbell_of(struct waiter *waiter)
{
    if (!waiter->doorbell)
        waiter->doorbell = doorbell_take();
    return waiter->doorbell;
}

uint64_t waiter_name(struct waiter *waiter)
{
    return doorbell_of(waiter) ? doorbell_name(waiter->doorbell) : 0;
}

bool waiter_join(struct waiter *waiter, struct context *context)
{
    for (unsigned i = 0; i < waiter->count; i++)
        if (waiter->members[i].context == context)
            return true;
    if (waiter->count == WAITER_CONTEXTS)
        return false;
    waiter->members[waiter->count] = (struct context_member){.context = context, .waiter = waiter};
    waiter->count += context_join(&waiter->members[waiter->count]);
    return true;
}

void waiter_leave(struct waiter *waiter)
{
    while (waiter->count)
        context_leave(&waiter->members[--waiter->count]);
}

void waiter_wake(struct waiter *waiter)
{
    uint32_t state = atomic_fetch_or(&waiter->state, WOKEN);

    if (state == IN_POLL && waiter->doorbell) {
        wake_eventfd(&waiter->doorbell->eventfd);
    } else if (state == ON_FUTEX) {
        if (waiter->futex != &waiter->state)
            atomic_fetch_add(waiter->futex, FUTEX_COUNT_ONE);
        wake_futex(waiter->futex);
    }
}

/* False if it has been woken already. */
static bool fall_asleep(struct waiter *waiter, uint32_t how)
{
    uint32_t awake = 0;

    if (waiter->futex == &waiter->state)
        waiter->futex_value = how;
    return atomic_compare_exchange_strong(&waiter->state, &awake, how);
}

static void wake_up(struct waiter *waiter)
{
    atomic_fetch_and(&waiter->state, WOKEN);
}

static bool was_woken(const struct waiter *waiter)
{
    return atomic_load(&waiter->state) & WOKEN;
}

/* As libc does around a system call that may block. */
#define CANCELLABLY(call)                                                                          \
    ({                                                                                             \
        counter_add(sleeps, 1);                                                                    \
        REAL(pthread_setcanceltype)(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);                            \
        long result_ = (call);                                                                     \
        REAL(pthread_setcanceltype)(PTHREAD_CANCEL_DEFERRED, NULL);                                \
        result_;                                                                                   \
    })

static long sleep_on_futex(struct waiter *waiter, uint64_t deadline)
{
    long result = 0;

    thread.futex = waiter->futex;
    if (fall_asleep(waiter, ON_FUTEX) && !thread.signal)
        result = CANCELLABLY(sys_futex_wait(waiter->futex, 0, waiter->futex_value, deadline));
    thread.futex = NULL;
    wake_up(waiter);
    if (result == -ETIMEDOUT || result == -EINTR)
        return result;
    return thread.signal && !was_woken(waiter) ? -EINTR : 0;
}

static nfds_t add_entries(struct waiter *waiter, struct pollfd *entries)
{
    const struct doorbell *doorbell = doorbell_of(waiter);
    nfds_t count = 0;

    entries[count++] = (struct pollfd){doorbell ? own_fd(&doorbell->eventfd) : -1, POLLIN, 0};
    entries[count++] = (struct pollfd){doorbell ? own_fd(&doorbell->socket) : -1, POLLIN, 0};
    for (const struct context_member *each = waiter->members;
         each < waiter->members + waiter->count; each++)
        if (each->leads)
            entries[count++] = (struct pollfd){own_fd(&each->context->doorbell), POLLIN, 0};
    return count;
}

/* Returns how many of them were ready. */
static long take_entries(struct waiter *waiter, const struct pollfd *entries)
{
    long ready = !!entries[0].revents + !!entries[1].revents;

    if (entries[0].revents)
        sys_eventfd_clear(own_fd(&waiter->doorbell->eventfd));
    if (entries[1].revents) {
        doorbell_take_ring(waiter->doorbell);
        atomic_fetch_or(&waiter->state, WOKEN);
    }
    entries += 2;
    for (struct context_member *each = waiter->members; each < waiter->members + waiter->count;
         each++) {
        if (!each->leads || !entries++->revents)
            continue;
        ready++;
        context_take_ring(each);
        if (!was_woken(waiter))
            context_stay(each);
    }
    return ready;
}

/* A wrapper cannot tell that the program keeps blocked what only `mask` has let in. */
static long poll_with_mask(struct pollfd *entries, nfds_t count, const sigset_t *mask)
{
    uint64_t blocked = 0;

    if (mask)
        sys(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    blocked &= ~thread.held_signals;

    long ready = CANCELLABLY(sys(SYS_ppoll, entries, count, &thread.timeout, mask, _NSIG / 8));
    if (blocked)
        __atomic_fetch_and(&thread.held_signals, ~blocked, __ATOMIC_RELAXED);
    return ready;
}

/* With a mask it is for the kernel to say whether a signal that is held counts. */
static long sleep_in_poll(struct waiter *waiter, struct pollfd *entries, nfds_t count,
                          uint64_t deadline, const sigset_t *mask)
{
    nfds_t all = count + add_entries(waiter, entries + count);
    uint64_t timeout = min_u64(time_until(deadline), waiter->doorbell ? FOREVER : POLL_PERIOD);
    long ready = 0;

    thread.timeout = to_timespec(timeout);
    if (thread.signal && !mask)
        return -EINTR;
    if (fall_asleep(waiter, IN_POLL))
        ready = poll_with_mask(entries, all, mask);
    wake_up(waiter);
    if (ready > 0)
        ready -= take_entries(waiter, entries + count);
    if (ready || was_woken(waiter))
        return ready;
    return time_until(deadline) ? SLEEP_ON : -ETIMEDOUT;
}

static bool leads_any(const struct waiter *waiter)
{
    for (unsigned i = 0; i < waiter->count; i++)
        if (waiter->members[i].leads)
            return true;
    return false;
}

long waiter_sleep(struct waiter *waiter, struct pollfd *entries, nfds_t count, uint64_t deadline,
                  const sigset_t *mask)
{
    long result = SLEEP_ON;

    while (result == SLEEP_ON)
        result = count || mask || waiter->doorbell || leads_any(waiter)
                     ? sleep_in_poll(waiter, entries, count, deadline, mask)
                     : sleep_on_futex(waiter, deadline);
    atomic_store(&waiter->state, 0);
    return result;
}

void waiter_sleep_quietly(struct waiter *waiter, uint64_t deadline)
{
    if (fall_asleep(waiter, ON_FUTEX))
        (void)INTERRUPTIBLE(sys_futex_wait(waiter->futex, 0, waiter->futex_value, deadline));
}

long waiter_finish_call(long result, const sigset_t *mask)
{
    if (result == -EINTR && mask)
        (void)INTERRUPTIBLE(sys(SYS_ppoll, NULL, 0, &(struct timespec){0}, mask, _NSIG / 8));
    return result;
}
