/*
 * A mutex that is valid when zeroed and that counts itself in the thread's state.
 * docs/architecture.md gives the order.
 */
#pragma once

#include "runtime/thread.h"

enum { LOCK_FREE, LOCK_HELD, LOCK_CONTENDED };

struct lock {
    _Atomic uint32_t word;
};

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

/* See wake.h. */
void wake_pending(void);

INLINE void lock_uncount(void)
{
    if (!--thread.locks && unlikely(thread.wakes))
        wake_pending();
}

INLINE bool lock_grab(struct lock *lock)
{
    uint32_t expected = LOCK_FREE;

    return atomic_compare_exchange_strong_explicit(&lock->word, &expected, LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

INLINE void lock_take(struct lock *lock)
{
    thread.locks++;
    if (unlikely(!lock_grab(lock)))
        lock_wait(lock);
}

INLINE bool lock_try(struct lock *lock)
{
    thread.locks++;
    if (likely(lock_grab(lock)))
        return true;
    lock_uncount();
    return false;
}

/* False if the lock stays taken for `duration`. */
bool lock_take_within(struct lock *lock, uint64_t duration);

INLINE void lock_release(struct lock *lock)
{
    if (unlikely(atomic_exchange_explicit(&lock->word, LOCK_FREE, memory_order_release) ==
                 LOCK_CONTENDED))
        lock_wake(lock);
    lock_uncount();
}
