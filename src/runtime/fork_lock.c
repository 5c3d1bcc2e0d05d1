#include "runtime/fork_lock.h"

#include "runtime/thread.h"
#include "util/clock.h"

#define ONE_FORK (UINT64_C(1) << 32)

static PER_PROCESS struct {
    _Atomic uint64_t counts; /* the threads inside, plus ONE_FORK for each fork under way */
    _Atomic uint64_t fork_deadline;
    _Atomic unsigned waiting_forks;
} state;

static THREAD_LOCAL struct {
    unsigned depth;
    unsigned forks; /* a pthread_atfork handler may run in the middle of one */
} mine;

bool fork_lock_is_exclusive(void)
{
    return state.counts >= ONE_FORK;
}

void fork_lock_share_now(void)
{
    if (!mine.depth++)
        state.counts++;
}

void fork_lock_share(void)
{
    /* Otherwise a thread that keeps coming back would keep the fork out. */
    if (!mine.depth && state.waiting_forks)
        thread_nap(2 * NAP_TIME);
    fork_lock_share_now();
    while (state.counts / ONE_FORK > mine.forks && time_until(state.fork_deadline))
        thread_nap(NAP_TIME);
}

void fork_lock_release(void)
{
    if (!--mine.depth)
        state.counts--;
}

void fork_lock_take_exclusive(void)
{
    uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);

    mine.forks++;
    state.waiting_forks++;
    for (uint64_t counts = state.counts;; counts = state.counts) {
        if (counts % ONE_FORK > (mine.depth > 0) && time_until(deadline)) {
            thread_nap(NAP_TIME);
            continue;
        }
        state.fork_deadline = deadline_after(FORK_TIME);
        if (atomic_compare_exchange_strong(&state.counts, &counts, counts + ONE_FORK))
            break;
    }
    state.waiting_forks--;
}

void fork_lock_release_exclusive(void)
{
    /* The child of a nested fork returns into the outer one, which it has forgotten. */
    if (!mine.forks)
        return;
    state.counts -= ONE_FORK;
    mine.forks--;
}

void fork_lock_forked(void)
{
    state.counts = mine.depth > 0;
    mine.forks = 0;
}
