#include "runtime/meter.h"

#include "runtime/real.h"
#include "stats/counters.h"
#include "util/clock.h"

enum { CALIBRATIONS = 32 };

static uint64_t cpu_time(clockid_t clock)
{
    struct timespec time = {0};

    sys(SYS_clock_gettime, clock, &time);
    return to_duration((uint64_t)time.tv_sec, (uint64_t)time.tv_nsec);
}

/* A reading is a system call, which costs as much as a good part of a small send. */
static uint64_t cost_of_reading(void)
{
    static _Atomic uint64_t cost;

    if (!load_relaxed(&cost)) {
        uint64_t least = FOREVER;

        for (int i = 0; i < CALIBRATIONS; i++) {
            uint64_t before = cpu_time(CLOCK_THREAD_CPUTIME_ID);

            least = min_u64(least, cpu_time(CLOCK_THREAD_CPUTIME_ID) - before);
        }
        store_relaxed(&cost, max_u64(least, 1));
    }
    return load_relaxed(&cost);
}

uint64_t meter_begin(void)
{
    return thread.internal ? 0 : cpu_time(CLOCK_THREAD_CPUTIME_ID);
}

void meter_end(uint64_t began)
{
    uint64_t elapsed = cpu_time(CLOCK_THREAD_CPUTIME_ID) - began;
    uint64_t cost = cost_of_reading();
    uint64_t spent = elapsed - min_u64(elapsed, cost);
    uint64_t total =
        __atomic_add_fetch(&counters_header()->cpu.in_sockets, spent, __ATOMIC_RELAXED);

    counter_add(cpu.metering, 2 * cost);
    if (total % POLL_PERIOD < spent)
        meter_note_process(0);
}

void meter_note_process(uint64_t least)
{
    uint64_t *noted = &counters_header()->cpu.in_all;
    uint64_t now = settings.estimate ? cpu_time(CLOCK_PROCESS_CPUTIME_ID) : 0;

    if (now > __atomic_load_n(noted, __ATOMIC_RELAXED) + least)
        __atomic_store_n(noted, now, __ATOMIC_RELAXED);
}
