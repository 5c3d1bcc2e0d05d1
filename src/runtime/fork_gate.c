#include "runtime/fork_gate.h"

#include "runtime/thread.h"
#include "util/clock.h"

#define ONE_FORK (UINT64_C(1) << 32)

static PER_PROCESS struct {
    _Atomic uint64_t counts; /* the threads inside, plus ONE_FORK for each fork under way */
    _Atomic uint64_t fork_deadline;
    _Atomic unsigned waiting_forks;
} gate;

static THREAD_LOCAL struct {
    unsigned depth;
    unsigned forks; /* a pthread_atfork handler may run in the middle of one */
} mine;

bool fork_gate_is_forking(void)
{
    return gate.counts >= ONE_FORK;
}

void fork_gate_enter_now(void)
{
    if (!mine.depth++)
        gate.counts++;
}

void fork_gate_enter(void)
{
    /* Otherwise a thread that keeps coming back would keep the fork out. */
    if (!mine.depth && gate.waiting_forks)
        thread_nap(2 * NAP_TIME);
    fork_gate_enter_now();
    while (gate.counts / ONE_FORK > mine.forks && time_until(gate.fork_deadline))
        thread_nap(NAP_TIME);
}

void fork_gate_leave(void)
{
    if (!--mine.depth)
        gate.counts--;
}

void fork_gate_begin_fork(void)
{
    uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);

    mine.forks++;
    gate.waiting_forks++;
    for (uint64_t counts = gate.counts;; counts = gate.counts) {
        if (counts % ONE_FORK > (mine.depth > 0) && time_until(deadline)) {
            thread_nap(NAP_TIME);
            continue;
        }
        gate.fork_deadline = deadline_after(FORK_TIME);
        if (atomic_compare_exchange_strong(&gate.counts, &counts, counts + ONE_FORK))
            break;
    }
    gate.waiting_forks--;
}

void fork_gate_end_fork(void)
{
    /* The child of a nested fork returns into the outer one, which it has forgotten. */
    if (!mine.forks)
        return;
    gate.counts -= ONE_FORK;
    mine.forks--;
}

void fork_gate_forked(void)
{
    gate.counts = mine.depth > 0;
    mine.forks = 0;
}
