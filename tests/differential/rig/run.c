#include "rig/run.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#include "rig/trace.h"

enum { QUIET_MS = 20, PAUSE_US = 300 };

struct surroundings surroundings;

long now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void sleep_us(long duration)
{
    struct timespec left = {duration / 1000000, duration % 1000000 * 1000};

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int quiet_ms(void)
{
    return QUIET_MS * surroundings.slowness;
}

void stay_quiet(void)
{
    sleep_us(quiet_ms() * 1000L);
}

void pause_or_give_up(long began, const char *condition)
{
    if (now_us() - began > surroundings.watchdog_s * 750000L)
        fail("gave up waiting for %s", condition);
    sleep_us((long)PAUSE_US * surroundings.slowness);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}
