#include "schedule.h"

#include <stdio.h>

#include "control.h"
#include "fault.h"
#include "program.h"
#include "tcp.h"
#include "window.h"

enum { STEPS_MAX = 200000, DEPTH_MAX = 2, UPGRADES_MAX = 3 };

#define STAGES(X)                                                                                  \
    X(WINDOW, "a window in use")                                                                   \
    X(REPLAY, "a replay")                                                                          \
    X(CROSSED, "crossed hand-backs")                                                               \
    X(HURRY, "a hurry")                                                                            \
    X(CUT, "a cut")                                                                                \
    X(AGAIN, "a second upgrade")                                                                   \
    X(FLAWLESS, "no error allowed")

enum stage {
#define X(id, name) STAGE_##id,
    STAGES(X)
#undef X
        STAGE_COUNT
};

static unsigned stages_met;
static unsigned upgrades;
static uint64_t stage_counts[STAGE_COUNT];
static uint64_t fault_counts[FAULT_KINDS];

static bool can_seek(enum side side)
{
    return upgrades < UPGRADES_MAX && end_can_seek(side);
}

static void seek(enum side side)
{
    upgrades++;
    end_seek(side);
}

static void land(enum side side)
{
    window_land(side);
    ends[other(side)].task_due |= ends[other(side)].stream.handed_back;
}

static bool can_fail(enum side side)
{
    return window_can_fail(side) && !ends[side].locked;
}

static void fail_link(enum side side)
{
    window_fail(side);
    ends[side].task_due = true;
}

static const struct move {
    bool (*can)(enum side side);
    void (*make)(enum side side);
} moves[] = {
    {program_can_write, program_write},
    {program_can_read, program_read},
    {program_can_finish, program_finish},
    {can_seek, seek},
    {end_can_pair, end_pair},
    {end_can_upgrade, end_upgrade},
    {end_can_hear, end_hear},
    {end_can_tend, end_tend},
    {end_can_sweep, end_sweep},
    {tcp_can_deliver, tcp_deliver},
    {tcp_can_time_out, tcp_time_out},
    {window_can_land, land},
    {window_can_credit, window_credit},
    {can_fail, fail_link},
};

/* Each schedule has its own speeds, so that any party may be far slower than the rest. */
static unsigned weights[COUNT_OF(moves)][SIDES];

static void note_stages(void)
{
    FOR_EACH_SIDE(side) {
        const struct stream *stream = &ends[side].stream;
        const struct stream *peer = &ends[other(side)].stream;
        bool crossed = stream->channel && peer->channel && stream->handed_back &&
                       peer->handed_back && !stream->peer.handed_back && !peer->peer.handed_back;

        stages_met |= (unsigned)(stream->in.consumed > 0) << STAGE_WINDOW |
                      (unsigned)(stream->out.state == OUT_REPLAYING) << STAGE_REPLAY |
                      (unsigned)crossed << STAGE_CROSSED |
                      (unsigned)stream->in.hurry << STAGE_HURRY |
                      (unsigned)(stream->in.state == IN_CUT) << STAGE_CUT |
                      (unsigned)(upgrades > 1 && stream->out.state == OUT_WINDOW) << STAGE_AGAIN;
    }
}

static bool make_a_move(void)
{
    const struct move *chosen = NULL;
    enum side chosen_side = SIDE_A;
    uint64_t total = 0;

    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        FOR_EACH_SIDE(side) {
            if (moves[i].can(side) && roll(total += weights[i][side]) < weights[i][side]) {
                chosen = &moves[i];
                chosen_side = side;
            }
        }
    }
    if (!chosen)
        return false;
    if (++run.step > STEPS_MAX)
        fail(chosen_side, "the schedule does not end");
    run_call(chosen->make, chosen_side);
    note_stages();
    return true;
}

static void interrupt(enum side side)
{
    if (run.depth == DEPTH_MAX)
        return;
    run.depth++;
    while (one_in(4) && make_a_move())
        continue;

    bool died = faults_tick(side);
    run.depth--;
    if (died)
        run_abandon(side);
}

static void hand_back_starved(enum side side)
{
    end_hand_back(side, REASON_POOL_FULL);
}

/* Nothing can move, so time passes: timers fire, and slow readers begin. */
static bool let_time_pass(void)
{
    bool deadlines_first = one_in(2);

    FOR_EACH_SIDE(side) {
        if (end_is_starved(side)) {
            run_call(hand_back_starved, side);
            return true;
        }
    }
    for (int round = 0; round < 2; round++) {
        FOR_EACH_SIDE(side) {
            if (deadlines_first == !round && ends[side].leaving) {
                run_call(fault_deadline_at_rest, side);
                return true;
            }
            if (deadlines_first != !round && programs[side].pace == PACE_SLOW) {
                trace(side, "begins to read");
                programs[side].pace = PACE_EAGER;
                return true;
            }
        }
    }
    return false;
}

static void start(uint64_t seed, bool tracing)
{
    static const uint64_t units[] = {16, 2 * KIB, 24 * KIB};

    run = (struct run){.seed = seed, .dice = seed << 20, .tracing = tracing};

    uint64_t unit = one_in(50) ? 160 * KIB : units[roll(COUNT_OF(units))];
    bool shares_memory = one_in(2);
    trace(SIDE_A, "on %s", shares_memory ? "shm" : "RDMA");
    for (size_t i = 0; i < COUNT_OF(moves); i++)
        FOR_EACH_SIDE(side)
            weights[i][side] = moves[i].make == program_write ? 1U << roll(3) : 1U << roll(6);
    stages_met = upgrades = 0;
    end_interruption = interrupt;
    control_start();
    tcp_start(unit);
    windows_start(shares_memory, unit);
    ends_start();
    programs_start(unit);
    faults_start(shares_memory);
}

static void play(void)
{
    do
        faults_tick(SIDES);
    while (make_a_move() || let_time_pass());
    FOR_EACH_SIDE(side)
        if (!programs[side].left)
            fail(side, "hangs, with %s", programs[side].done_writing ? "reading" : "writing");
}

bool schedule_run(uint64_t seed, bool tracing)
{
    start(seed, tracing);
    if (setjmp(run.failed))
        return false;
    play();
    stages_met |= (unsigned)!is_excused() << STAGE_FLAWLESS;
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
        stage_counts[stage] += stages_met >> stage & 1;
    for (unsigned fault = 0; fault < FAULT_KINDS; fault++)
        fault_counts[fault] += faults_struck >> fault & 1;
    return true;
}

void schedule_print_coverage(void)
{
#define X(id, name) printf("%9lu with %s\n", (unsigned long)fault_counts[FAULT_##id], name);
    FAULTS(X)
#undef X
#define X(id, name) printf("%9lu with %s\n", (unsigned long)stage_counts[STAGE_##id], name);
    STAGES(X)
#undef X
}
