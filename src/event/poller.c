#include "event/poller.h"

#include <sys/eventfd.h>

#include "base/containers.h"
#include "base/real.h"

static PER_PROCESS struct {
    struct lock lock;
    struct poller *free;
} pollers;

struct poller *poller_take(size_t size)
{
    lock_take(&pollers.lock);
    struct poller *poller = pollers.free;
    if (poller)
        pollers.free = poller->next;
    lock_release(&pollers.lock);
    if (!poller)
        poller = heap_new(struct poller);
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

int poller_fd(struct poller *poller)
{
    if (!own_is_open(&poller->wake))
        own_adopt(&poller->wake, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    return own_fd(&poller->wake);
}

void poller_ring(struct poller *poller)
{
    if (!atomic_exchange(&poller->rung, true))
        sys(SYS_write, own_fd(&poller->wake), &(uint64_t){1}, sizeof(uint64_t));
}

void poller_hush(struct poller *poller)
{
    if (atomic_exchange(&poller->rung, false))
        sys(SYS_read, own_fd(&poller->wake), &(uint64_t){0}, sizeof(uint64_t));
}
