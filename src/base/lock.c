#include "base/lock.h"

#include <linux/futex.h>

#include "base/real.h"

/* About as long as a small message holds a lock. */
enum { SPINS = 64 };

void lock_wait(struct lock *lock)
{
    for (int spin = 0; spin < SPINS; spin++) {
        cpu_relax();
        if (load_relaxed(&lock->word) == LOCK_FREE && lock_grab(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_CONTENDED, memory_order_acquire) != LOCK_FREE)
        sys(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, LOCK_CONTENDED);
}

void lock_wake(struct lock *lock)
{
    sys(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}
