#include "memory/budget.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "config/settings.h"
#include "runtime/real.h"
#include "stats/counters.h"
#include "util/clock.h"

enum { ALL, PINNED };

static PER_PROCESS struct account {
    _Atomic uint64_t total;
    _Atomic uint64_t lent;
} accounts[2];

static PER_PROCESS struct {
    _Atomic uint64_t queues;
    _Atomic uint64_t registered;
    _Atomic uint64_t limit; /* 0 if there is none */
    _Atomic uint64_t refused_at;
    _Atomic uint64_t refused_until;
} locking;

static uint64_t excess(uint64_t value, uint64_t over)
{
    return value - min_u64(value, over);
}

static uint64_t lockable(void)
{
    uint64_t limit = locking.limit ? locking.limit : UINT64_MAX;
    uint64_t for_slabs = excess(limit, locking.queues);

    return time_until(locking.refused_until) ? min_u64(for_slabs, locking.refused_at) : for_slabs;
}

static void add(bool pinned, bool lent, uint64_t size)
{
    for (int account = ALL; account <= pinned; account++) {
        accounts[account].total += size;
        accounts[account].lent += lent ? size : 0;
    }
}

bool budget_charge(bool pinned, bool lent, uint64_t size)
{
    add(pinned, lent, size);
    if (accounts[ALL].total <= settings.pool_max)
        return true;
    budget_refund(pinned, lent, size);
    return false;
}

void budget_refund(bool pinned, bool lent, uint64_t size)
{
    add(pinned, lent, -size);
}

uint64_t budget_left(void)
{
    return excess(settings.pool_max, load_relaxed(&accounts[ALL].total));
}

/* The figures need not agree exactly, since no limit rests on them. */
static uint64_t room_within(uint64_t limit, const struct account *account, uint64_t held)
{
    uint64_t lent = account->lent;
    uint64_t rest = excess(limit, excess(account->total, lent));
    uint64_t little = min_u64(excess(2 * WINDOW_USEFUL, held), excess(rest - rest / 8, lent));

    return max_u64(excess(rest - rest / 4, lent), little);
}

uint64_t budget_pinnable(enum reason *limit)
{
    uint64_t most = lockable();

    *limit = most < settings.pool_max ? REASON_MEMLOCK : REASON_POOL_FULL;
    return min_u64(most, settings.pool_max);
}

uint64_t budget_room(bool pinned, uint64_t held, enum reason *limit)
{
    uint64_t room = room_within(settings.pool_max, &accounts[ALL], held);

    *limit = REASON_POOL_FULL;
    return pinned ? min_u64(room, room_within(budget_pinnable(limit), &accounts[PINNED], held))
                  : room;
}

bool budget_is_short(void)
{
    return locking.registered > budget_pinnable(&(enum reason){0}) / 2;
}

void budget_count_registered(int64_t bytes)
{
    locking.registered += (uint64_t)bytes;
    counter_add(pinned_bytes, bytes);
}

void budget_count_queues(int64_t bytes)
{
    locking.queues += (uint64_t)bytes;
}

/* In a user namespace the capability lifts no limit. That, too, is left to a refusal. */
void budget_read_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {0};

    sys(SYS_capget, &header, sets);
    if (!(sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
        sys(SYS_prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    if (atomic_exchange(&locking.limit, limit.rlim_cur) != limit.rlim_cur)
        locking.refused_until = 0;
}

void budget_note_refusal(void)
{
    budget_read_limit();
    locking.refused_at = locking.registered;
    locking.refused_until = deadline_after(RECHECK_LATER);
}
