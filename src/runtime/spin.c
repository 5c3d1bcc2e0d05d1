#include "runtime/spin.h"

#include "config/settings.h"
#include "runtime/real.h"
#include "util/clock.h"

/* A thread that moves this much between its waits is on a stream. */
#define STREAM_BYTES (24 * KIB)

enum {
    SYSTEM_CALLS_PER_BUDGET = 400, /* scales it to a slow or emulated machine */
    PAUSING_SHARE = 32,            /* after this part of it, the thread offers its core to others */
    BUSY_PERIOD = 4,               /* waits that come more budgets apart than this just sleep */
    SLEEP_SHARE = 4,               /* a sleep and its wake-up take about this part of it in CPU */
    SKIPS_MAX = 256,
};

static THREAD_LOCAL struct {
    uint64_t last_wait;
    uint64_t period; /* moving averages: of the time between waits ... */
    uint64_t bytes;  /* ... and of the bytes */
    unsigned skips;  /* waits left until the next try */
    unsigned backoff;
    bool shares_core; /* the last success came from giving way */
} recent;

static uint64_t system_call_cost(void)
{
    uint64_t least = FOREVER;

    for (int sample = 0; sample < 8; sample++) {
        uint64_t start = clock_now();

        sys(SYS_getpid);
        least = min_u64(least, clock_now() - start);
    }
    return least;
}

static uint64_t budget(void)
{
    static _Atomic uint64_t measured;

    if (settings.spin_us != SPIN_AUTO)
        return (uint64_t)settings.spin_us * MICROSECONDS;
    if (unlikely(!load_relaxed(&measured)))
        store_relaxed(
            &measured,
            min_u64(max_u64(system_call_cost() * SYSTEM_CALLS_PER_BUDGET, SPIN_TIME), WAKE_TIME));
    return load_relaxed(&measured);
}

static bool is_worth_trying(uint64_t now, uint64_t length)
{
    uint64_t period = min_u64(now - recent.last_wait, 4 * BUSY_PERIOD * length);

    recent.last_wait = now;
    recent.period = (7 * recent.period + period) / 8;
    recent.bytes = (7 * recent.bytes + min_u64(thread.bytes_moved, 4 * STREAM_BYTES)) / 8;
    thread.bytes_moved = 0;
    if (recent.period > BUSY_PERIOD * length || recent.bytes > STREAM_BYTES)
        return false;
    if (recent.skips) {
        recent.skips--;
        return false;
    }
    return true;
}

bool spin_begin(struct spin *spin, uint64_t deadline)
{
    uint64_t now = clock_now();
    uint64_t length = budget();

    *spin = (struct spin){.began = now,
                          .end = min_u64(now + length, deadline),
                          .now = now,
                          .yielding = recent.shares_core};
    return length && (settings.spin_us != SPIN_AUTO || is_worth_trying(now, length));
}

bool spin_check_time(struct spin *spin)
{
    uint64_t before = spin->now;

    if (unlikely(thread.signal) || before >= spin->end)
        return false;
    if (spin->yielding)
        sys(SYS_sched_yield);
    spin->now = clock_now();
    spin->gave_way = spin->yielding && spin->now - before > budget() / (2 * PAUSING_SHARE);
    spin->yielding |= spin->now >= spin->began + budget() / PAUSING_SHARE;
    return true;
}

/* One loss is forgiven: the peer may have been asleep, or have lost its core for a moment. */
void spin_end(const struct spin *spin, bool found)
{
    if (found)
        recent.shares_core = spin->gave_way;
    if (found && spin->now - spin->began <= budget() / SLEEP_SHARE) {
        recent.backoff /= 2;
        return;
    }
    recent.skips = recent.backoff / 2;
    recent.backoff = (unsigned)min_u64(2 * recent.backoff + 1, 2 * SKIPS_MAX);
}
