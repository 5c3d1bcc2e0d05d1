#include "runtime/meter.h"

#include "runtime/real.h"
#include "stats/counters.h"
#include "util/clock.h"

enum { CALIBRATIONS = 32, SKIPS_MAX = 255 };

/* Calls are picked at random, so rarely that timing them adds this part to their cost. */
enum { OVERHEAD_DIVISOR = 50 };

static THREAD_LOCAL struct {
    uint32_t random;
    uint32_t skips; /* on average, for each call that is timed */
    uint64_t usual_time;
} sampler;

static PER_PROCESS uint64_t began_at;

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

uint64_t meter_wall_time(void)
{
    struct timespec now;

    clock_source(CLOCK_REALTIME, &now);
    return to_duration((uint64_t)now.tv_sec, (uint64_t)now.tv_nsec);
}

void meter_start(void)
{
    began_at = meter_wall_time();
}

void meter_note_process(uint64_t age)
{
    struct counters_header *header = counters_header();
    uint64_t now = header->host[0] && !process.dormant ? meter_wall_time() : 0;

    if (!now || now - __atomic_load_n(&header->lifetime.noted, __ATOMIC_RELAXED) < age)
        return;
    __atomic_store_n(&header->lifetime.began, began_at ? began_at : header->started,
                     __ATOMIC_RELAXED);
    __atomic_store_n(&header->lifetime.noted, now, __ATOMIC_RELAXED);
    __atomic_store_n(&header->cpu.in_all, cpu_time(CLOCK_PROCESS_CPUTIME_ID), __ATOMIC_RELAXED);
}

uint64_t meter_begin(void)
{
    sampler.random = sampler.random * 1664525 + 1013904223;
    return thread.internal || (sampler.random >> 16) % (sampler.skips + 1)
               ? 0
               : cpu_time(CLOCK_THREAD_CPUTIME_ID);
}

void meter_end(uint64_t began)
{
    uint64_t elapsed = cpu_time(CLOCK_THREAD_CPUTIME_ID) - began;
    uint64_t cost = cost_of_reading();
    uint64_t spent = elapsed - min_u64(elapsed, cost);

    counter_add(cpu.in_sockets, spent * (sampler.skips + 1));
    counter_add(cpu.metering, 2 * cost);
    sampler.usual_time = sampler.usual_time ? (7 * sampler.usual_time + spent) / 8 : spent;
    sampler.skips =
        (uint32_t)min_u64(2 * cost * OVERHEAD_DIVISOR / (sampler.usual_time + 1), SKIPS_MAX);
}
