#include "memory/budget.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "config/settings.h"
#include "runtime/real.h"
#include "util/clock.h"

enum { ALL, PINNED };

static PER_PROCESS struct account {
    _Atomic uint64_t total;
    _Atomic uint64_t lent;
    _Atomic unsigned borrowers;
    _Atomic unsigned contenders; /* the most borrowers since memory has been contended */
    _Atomic uint64_t contended_until;
} accounts[2];

static PER_PROCESS struct {
    _Atomic uint64_t queues;
    _Atomic uint64_t limit; /* 0 if there is none */
    _Atomic uint64_t refused_at;
    _Atomic uint64_t refused_until;
} locking;

/* One account at one moment. The figures need not agree exactly, since no limit rests on them. */
struct division {
    uint64_t lent;
    uint64_t to_any;
    uint64_t to_below_share;
    unsigned borrowers;
    bool was_contended;
};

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

static struct division divide(int account)
{
    uint64_t lent = accounts[account].lent;
    uint64_t rest = excess(account == PINNED ? lockable() : settings.pool_max,
                           excess(accounts[account].total, lent));
    bool was_contended = time_until(accounts[account].contended_until);

    return (struct division){lent, rest - rest / 4, rest - rest / 8, accounts[account].borrowers,
                             was_contended};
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

void budget_count_borrowers(bool pinned, int change)
{
    for (int account = ALL; account <= pinned; account++)
        accounts[account].borrowers += (unsigned)change;
}

uint64_t budget_room(bool pinned, uint64_t held, enum reason *limit)
{
    uint64_t least = UINT64_MAX;

    for (int account = ALL; account <= pinned; account++) {
        struct division now = divide(account);
        uint64_t askers =
            max_u64(now.borrowers + !held, now.was_contended ? accounts[account].contenders : 1);
        uint64_t share = max_u64(now.to_any / max_u64(askers, 1), WINDOW_USEFUL);
        uint64_t room = min_u64(excess(share, held), excess(now.to_below_share, now.lent));

        if (!now.was_contended)
            room = max_u64(room, excess(now.to_any, now.lent));
        if (room < least || (room == least && now.to_any < divide(ALL).to_any)) {
            least = room;
            *limit = account == PINNED ? REASON_MEMLOCK : REASON_POOL_FULL;
        }
    }
    return least;
}

enum reason budget_tightest(bool pinned)
{
    enum reason limit = REASON_POOL_FULL;

    budget_room(pinned, 0, &limit);
    return limit;
}

uint64_t budget_share(bool pinned)
{
    uint64_t least = UINT64_MAX;

    for (int account = ALL; account <= pinned; account++) {
        struct division now = divide(account);
        uint64_t share = now.to_any / max_u64(now.borrowers, 1);

        if (now.lent <= now.to_any)
            continue;
        if (!now.was_contended || now.borrowers > accounts[account].contenders)
            accounts[account].contenders = now.borrowers;
        accounts[account].contended_until = deadline_after(2 * RECHECK_SOON);
        /*
         * Recalling a small excess would cost more than it frees. But once new peers have eaten
         * into their part, even useful windows have to go.
         */
        if (now.lent <= now.to_below_share)
            share = max_u64(share + share / 4, WINDOW_USEFUL);
        least = min_u64(least, share);
    }
    return least;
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
    locking.refused_at = accounts[PINNED].total;
    locking.refused_until = deadline_after(RECHECK_LATER);
}
