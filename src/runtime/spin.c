#include "runtime/spin.h"

#include "config/settings.h"
#include "runtime/real.h"
#include "util/clock.h"

/* A spin must outlast the peer's wake-up, or two sleepers would never find each other awake. */
#define BUDGET_MIN (80 * MICROSECONDS)
#define BUDGET_MAX (2 * MILLISECONDS)

enum {
    SYSTEM_CALLS_PER_BUDGET = 400, /* scales it to a slow or emulated machine */
    PAUSING_SHARE = 32,            /* after this part of it, the thread offers its core to others */
    BUSY_PERIOD = 4,               /* waits that come more budgets apart than this just sleep */
    SKIPS_MAX = 256,
};

static THREAD_LOCAL struct {
    uint64_t last_wait;
    uint64_t period; /* a moving average of the time between waits */
    unsigned skips;  /* waits left until the next try */
    unsigned backoff;
    bool shares_core; /* the last success came from giving way */
} history;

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
            min_u64(max_u64(system_call_cost() * SYSTEM_CALLS_PER_BUDGET, BUDGET_MIN), BUDGET_MAX));
    return load_relaxed(&measured);
}

static bool is_worth_trying(uint64_t now, uint64_t length)
{
    uint64_t period = min_u64(now - history.last_wait, 4 * BUSY_PERIOD * length);

    history.last_wait = now;
    history.period = (7 * history.period + period) / 8;
    if (history.period > BUSY_PERIOD * length)
        return false;
    if (history.skips) {
        history.skips--;
        return false;
    }
    return true;
}

void spin_begin(struct spin *spin, uint64_t deadline)
{
    uint64_t now = clock_now();
    uint64_t length = budget();

    *spin = (struct spin){.now = now};
    if (!length || (settings.spin_us == SPIN_AUTO && !is_worth_trying(now, length)))
        return;
    spin->end = min_u64(now + length, deadline);
    spin->yield_from = now + length / PAUSING_SHARE;
    spin->yielding = history.shares_core;
}

/* One failure is forgiven: the peer may just have lost its core for a moment. */
static void note_failure(void)
{
    history.skips = history.backoff / 2;
    history.backoff = (unsigned)min_u64(2 * history.backoff + 1, 2 * SKIPS_MAX);
}

bool spin_check_time(struct spin *spin)
{
    uint64_t before = spin->now;

    if (unlikely(thread.leaving))
        return false;
    if (before >= spin->end) {
        note_failure();
        spin->end = 0;
        return false;
    }
    if (spin->yielding)
        sys(SYS_sched_yield);
    spin->now = clock_now();
    spin->gave_way = spin->yielding && spin->now - before > budget() / (2 * PAUSING_SHARE);
    spin->yielding |= spin->now >= spin->yield_from;
    return true;
}

void spin_succeed(const struct spin *spin)
{
    history.shares_core = spin->gave_way;
    /* A yield to a thread that keeps the core for its whole slice is slower than a wake-up. */
    if (spin->gave_way && spin->now > spin->end + BUSY_PERIOD * budget())
        note_failure();
    else
        history.backoff /= 2;
}
