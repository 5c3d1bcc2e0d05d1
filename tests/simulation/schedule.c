/* Runs one connection from its first byte to its end, in an order that a seed decides. */
#include <string.h>

#include "run.h"

enum { MOVES_PER_SCHEDULE_MAX = 100000 };

/* Each schedule has its own speeds, so that any party may be far slower than the rest. */
static unsigned weights[MOVES_MAX];
static unsigned calm_moves; /* before the first fault */

/* The whole stream lands, and then its reader is too slow to spare it a replay. */
static void favour_a_replay_after_close(void)
{
    world.faults_allowed = 1U << FAULT_KILL;
    world.faults_left = world.costly_replay = 1;
    world.ring_size = world.backlog_size = PLANNED_MAX;
    world.programs[SIDE_B].slow = true;
    world.programs[SIDE_B].planned = 0;
    for (unsigned move = 0; move < MOVES_MAX; move++)
        weights[move] <<= move_is_fault(move) ? 4 : 0;
}

static void start(void)
{
    unsigned scale = 2U << choose(4);

    memset(&world, 0, sizeof world);
    world.shares_memory = choose(2);
    world.backlog_size = 1 + choose(2 * scale);
    world.ring_size =
        world.shares_memory || choose(2) ? world.backlog_size : some_of(world.backlog_size);
    world.credit_step = some_of((world.ring_size + 1) / 2);
    world.call_size = some_of(scale / 2);
    world.buffers_grow = choose(2);
    world.pairings_left = PAIRINGS_MAX;
    world.early = choose(2) ? EARLY_NEVER : choose(4) ? EARLY_TO_PEER : EARLY_TO_STRANGER;
    world.costly_replay = choose(2) ? 0 : some_of(world.backlog_size);
    world.faults_left = choose(5);
    world.faults_allowed = choose(1U << FAULT_KINDS) | 1U << choose(FAULT_KINDS);
    world.kills_when_safe = !world.shares_memory && !choose(3);
    world.kills_after_close = world.kills_when_safe && !choose(3);
    if (world.kills_when_safe)
        world.faults_allowed = (choose(2) ? 0 : world.faults_allowed) | 1U << FAULT_KILL;
    else if (!choose(8))
        world.faults_allowed =
            1U << FAULT_STOP | 1U << FAULT_HANDOVER | 1U << FAULT_EXEC | 1U << FAULT_CLOSE;
    trace(SIDE_A, "on %s, with a backlog of %u and a ring of %u",
          world.shares_memory ? "shm" : "RDMA", world.backlog_size, world.ring_size);
    FOR_EACH_SIDE(side) {
        world.tcp[side].send_buffer = some_of(scale);
        world.tcp[side].receive_buffer = some_of(scale);
        world.programs[side].planned = choose(8) ? choose(PLANNED_MAX) : 0;
        world.programs[side].slow = !choose(4);
        world.programs[side].is_unwatched = world.programs[side].slow && choose(2);
        world.ends[side].in_kernel = choose(2) ? 0 : choose(4);
    }
    for (unsigned move = 0; move < MOVES_MAX; move++)
        weights[move] = move_is_fault(move) ? 1U << choose(3) : 8U << choose(6);
    /* A quick writer would be done before the upgrade. */
    FOR_EACH_SIDE(side)
        weights[MOVE_WRITE + side] = 4U << choose(4);
    /* Most of what can go wrong needs a connection that has got as far as its window. */
    calm_moves = choose(3) ? choose(200) : 0;
    if (world.kills_after_close)
        favour_a_replay_after_close();
    programs_choose();
    world_start(world.early ? some_of(8) : choose(2) ? 0 : choose(4));
}

static unsigned pick(const uint8_t *possible, unsigned count)
{
    unsigned total = 0;

    for (unsigned i = 0; i < count; i++)
        total += weights[possible[i]];
    for (unsigned left = choose(total); left >= weights[*possible]; possible++)
        left -= weights[*possible];
    return *possible;
}

bool schedule_run(uint64_t seed)
{
    uint8_t possible[MOVES_MAX];
    uint64_t seen = 0;

    dice = seed << 20;
    if (setjmp(failed))
        return false;
    start();
    for (unsigned made = 0, count = 0; (count = moves_possible(possible)); made++) {
        if (made == MOVES_PER_SCHEDULE_MAX)
            fail(SIDE_A, "the schedule does not end");
        while (made < calm_moves && move_is_fault(possible[count - 1]))
            count--;
        move_make(pick(possible, count));
        coverage_note(&seen);
    }
    judge_the_end();
    coverage_add(seen);
    return true;
}
