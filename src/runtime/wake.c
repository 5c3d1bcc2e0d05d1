#include "runtime/wake.h"

#include <linux/futex.h>

#include "runtime/lock.h"
#include "runtime/real.h"

enum { PENDING_MAX = 16 };

struct wake {
    const _Atomic uint32_t *word;
    const struct own_fd *eventfd;
};

static THREAD_LOCAL struct wake pending[PENDING_MAX];

void wake_pending(void)
{
    for (const struct wake *wake = pending; wake < pending + thread.wakes; wake++) {
        if (wake->word)
            sys(SYS_futex, wake->word, FUTEX_WAKE, INT_MAX);
        else
            sys_eventfd_signal(own_fd(wake->eventfd));
    }
    thread.wakes = 0;
}

static void add(struct wake wake)
{
    pending[thread.wakes++] = wake;
    if (!thread.locks || thread.wakes == PENDING_MAX)
        wake_pending();
}

void wake_futex(const _Atomic uint32_t *word)
{
    add((struct wake){.word = word});
}

void wake_eventfd(const struct own_fd *eventfd)
{
    add((struct wake){.eventfd = eventfd});
}
