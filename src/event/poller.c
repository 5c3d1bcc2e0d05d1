#include "event/poller.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/real.h"

/* A signal handler may have interrupted the sleep, and may even be the caller. */
#define ROUSE_TIME SECONDS

static PER_PROCESS struct {
    struct lock lock;
    struct poller *_Atomic made;
    struct poller *free;
} pollers;

static struct poller *new_poller(void)
{
    struct poller *poller = heap_new(struct poller);

    if (poller) {
        poller->next_made = pollers.made;
        pollers.made = poller;
    }
    return poller;
}

struct poller *poller_take(size_t size)
{
    lock_take(&pollers.lock);
    struct poller *poller = pollers.free;
    if (poller)
        pollers.free = poller->next;
    else
        poller = new_poller();
    lock_release(&pollers.lock);
    if (!poller || poller->memory_size >= size)
        return poller;

    heap_free(poller->memory, poller->memory_size);
    poller->memory = heap_alloc(round_up_to_power_of_two(size));
    poller->memory_size = poller->memory ? round_up_to_power_of_two(size) : 0;
    if (poller->memory)
        return poller;
    poller_give_back(poller);
    return NULL;
}

void poller_give_back(struct poller *poller)
{
    lock_take(&pollers.lock);
    LL_PREPEND(pollers.free, poller);
    lock_release(&pollers.lock);
}

int poller_begin_sleep(struct poller *poller)
{
    if (!own_is_open(&poller->wake))
        own_adopt(&poller->wake, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    poller->sleeps++;
    return own_fd(&poller->wake);
}

void poller_end_sleep(struct poller *poller)
{
    lock_take(&poller->lock);
    poller->sleeps += poller->sleeps % 2;
    if (atomic_exchange(&poller->rung, false))
        sys(SYS_read, own_fd(&poller->wake), &(uint64_t){0}, sizeof(uint64_t));
    lock_release(&poller->lock);
}

void poller_ring(struct poller *poller)
{
    if (!atomic_exchange(&poller->rung, true))
        sys(SYS_write, own_fd(&poller->wake), &(uint64_t){1}, sizeof(uint64_t));
}

void pollers_rouse(void)
{
    for (struct poller *poller = pollers.made; poller; poller = poller->next_made) {
        uint64_t deadline = deadline_after(ROUSE_TIME);

        lock_take(&poller->lock);
        unsigned sleeps = poller->sleeps;
        if (sleeps % 2)
            poller_ring(poller);
        lock_release(&poller->lock);
        while (sleeps % 2 && poller->sleeps == sleeps && time_until(deadline))
            thread_nap(50 * MICROSECONDS);
    }
}
