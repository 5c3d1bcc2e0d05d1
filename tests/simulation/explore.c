/*
 * Visits every world that a small scenario can reach, depth first. Worlds are told apart by a hash
 * of 64 bits, so the chance that one in ten million is passed over is below one in 100,000.
 */
#include <stdlib.h>
#include <string.h>

#include "run.h"

enum { DEPTH_MAX = 2000, TABLE_BITS = 27 };

/* A world on the path from the start, and the move from it that is being tried. */
static struct node {
    struct world world;
    uint8_t possible[MOVES_MAX];
    unsigned count, tried;
    struct choices choices;
} path[DEPTH_MAX];

static unsigned depth;
static uint64_t *visited;

static void count_from_now(uint64_t *deadline)
{
    if (*deadline && *deadline != FOREVER)
        *deadline = 1 + *deadline - min_u64(*deadline, world.now);
}

/* Nothing tells greater ages apart. */
static void count_age(uint64_t *time)
{
    if (*time)
        *time = 1 + min_u64(world.now - *time, SECONDS);
}

/* Worlds that differ only in the time of day, or in what nothing will read again, are the same. */
static void simplify(struct world *copy)
{
    FOR_EACH_SIDE(side) {
        struct end *end = &copy->ends[side];
        struct connection *c = &end->connection;
        uint64_t *deadlines[] = {&end->timer,
                                 &c->discovery.retry_at,
                                 &c->close.fin_at,
                                 &c->close.deadlock_at,
                                 &c->receive.skip_at,
                                 &c->receive.leave_at,
                                 &c->reset.due_at,
                                 &c->send.replay_at,
                                 &c->hand_back.ending_due,
                                 &c->hand_back.bytes_due,
                                 &c->hand_back.explanation_due};

        for (size_t i = 0; i < COUNT_OF(deadlines); i++)
            count_from_now(deadlines[i]);
        count_age(&c->close.began);
        count_age(&c->activity.used_at);
        count_age(&c->activity.stalled_since);
        count_age(&end->leaving_since);
        /* Reasons go into frames and reports, and decide only whether a pause precedes a search. */
        c->reason = REASON_NONE;
        c->discovery.history = NEVER_UPGRADED;
        c->discovery.retry_pause = 0;
        if (c->close.state == CLOSE_CLOSED && connection_is_released(c))
            memset(c, 0, sizeof *c);
        if (!world.ends[SIDE_A].has_pairing && !world.ends[SIDE_B].has_pairing)
            memset(&copy->lanes[side], 0, sizeof copy->lanes[side]);
    }
    copy->now = 0;
}

static uint64_t hash(void)
{
    static union {
        struct world world;
        uint64_t words[sizeof world / sizeof(uint64_t)];
    } copy;
    uint64_t sum = 0;

    memcpy(&copy, &world, sizeof world);
    simplify(&copy.world);
    for (size_t i = 0; i < COUNT_OF(copy.words); i++) {
        if (!copy.words[i])
            continue;

        uint64_t value =
            copy.words[i] * UINT64_C(0x9e3779b97f4a7c15) + i * UINT64_C(0xd1342543de82ef95);

        value = (value ^ value >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
        sum += value ^ value >> 29;
    }
    return sum | 1;
}

static bool is_new(uint64_t *states)
{
    uint64_t value = hash();
    size_t slot = value >> (64 - TABLE_BITS);

    while (visited[slot] && visited[slot] != value)
        slot = (slot + 1) % (1U << TABLE_BITS);
    if (visited[slot])
        return false;
    if (++*states > 1U << (TABLE_BITS - 1))
        fail(SIDE_A, "the scenario is too large");
    visited[slot] = value;
    return true;
}

/*
 * An event is taken whole, unless its process dies in the middle, and worlds in that middle are not
 * remembered. Only the gap between a sender's mark and its next look is open to the other moves.
 * Seeded schedules interleave every action.
 */
static bool is_acting(enum side side)
{
    const struct end *end = &world.ends[side];

    return end->locked &&
           (end->actions_done < end->actions.count || end->connection.send.state != SEND_STOPPING);
}

static void push(uint64_t *states)
{
    struct node *node = &path[depth];
    uint64_t seen = 0;
    bool acting = is_acting(SIDE_A) || is_acting(SIDE_B);

    if (!acting && !is_new(states))
        return;
    if (++depth == DEPTH_MAX)
        fail(SIDE_A, "the schedule does not end");
    node->world = world;
    node->count = moves_possible(node->possible);
    node->tried = 0;
    node->choices.given = node->choices.taken = 0;
    if (!node->count)
        judge_the_end();
    if (acting) {
        unsigned side = is_acting(SIDE_A) ? SIDE_A : SIDE_B;
        unsigned kept = 0;

        for (unsigned i = 0; i < node->count; i++)
            if (node->possible[i] == MOVE_CONTINUE + side ||
                (move_is_fault(node->possible[i]) && node->possible[i] % SIDES == side))
                node->possible[kept++] = node->possible[i];
        node->count = kept;
    }
    coverage_note(&seen);
    coverage_add(seen);
}

static void try_move(struct node *node)
{
    world = node->world;
    scripted = &node->choices;
    scripted->taken = 0;
    move_make(node->possible[node->tried]);
}

/* Tells the story of the world that broke a promise. */
static void replay_path(void)
{
    tracing = true;
    for (volatile unsigned i = 0; i < depth && path[i].tried < path[i].count; i++)
        if (!setjmp(failed))
            try_move(&path[i]);
}

static void search(uint64_t *states)
{
    for (push(states); depth;) {
        unsigned before = depth;
        struct node *node = &path[depth - 1];

        if (node->tried < node->count) {
            try_move(node);
            push(states);
        } else if (--depth) {
            node = &path[depth - 1];
        }
        if (depth && depth <= before && !choices_next(&node->choices))
            node->tried++;
    }
}

bool explore(const struct scenario *scenario, uint64_t *states)
{
    static struct choices programs;

    visited = calloc(1U << TABLE_BITS, sizeof *visited);
    if (!visited || setjmp(failed)) {
        replay_path();
        return false;
    }
    do {
        memset(&world, 0, sizeof world);
        world.shares_memory = scenario->shares_memory;
        world.backlog_size = 3;
        world.ring_size = world.shares_memory ? world.backlog_size : 2;
        world.credit_step = world.call_size = world.pairings_left = 1;
        world.faults_left = scenario->faults;
        world.faults_allowed =
            scenario->network_fails ? NETWORK_FAULTS : ((1U << FAULT_KINDS) - 1) & ~NETWORK_FAULTS;
        world.programs[SIDE_A].planned = scenario->sent_by_a;
        world.programs[SIDE_B].planned = scenario->sent_by_b;
        FOR_EACH_SIDE(side)
            world.tcp[side].send_buffer = world.tcp[side].receive_buffer = 1;
        scripted = &programs;
        programs_choose();
        world.programs[SIDE_B].slow = choose(2);
        world_start(0);
        if (scenario->upgraded)
            world_upgrade();
        search(states);
    } while (choices_next(&programs));
    free(visited);
    return true;
}
