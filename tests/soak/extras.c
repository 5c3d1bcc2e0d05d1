/* Puts pauses, children, stops and the like between the steps of a script. */
#include <assert.h>

#include "draft.h"

/* The steps beyond this are kept for the traffic, which needs fewer.
 */
enum { EXTRAS_UP_TO = STEPS_MAX / 2 };

struct gap {
    struct draft *draft;
    int side;
    struct dice base;
    struct dice dice; /* of the ingredient that was last considered */
};

void draft_append(struct draft *draft, int side, struct step step)
{
    struct script *script = &draft->connection->scripts[side];

    assert(script->count < STEPS_MAX);
    script->steps[script->count++] = step;
    script->sends += (uint64_t)step.send * step.times;
}

/* A series has many more steps than one long connection, and should get no more extras. */
static bool comes_up(struct gap *gap, enum ingredient ingredient, unsigned rarity)
{
    const struct conversation *conversation = gap->draft->conversation;
    bool is_finale = gap->draft->is_ending && gap->draft->connection->ending >= END_EXIT;

    gap->dice = dice_for(gap->base, ingredient);
    return draft_takes(gap->draft, ingredient,
                       one_in(&gap->dice, rarity * (is_finale ? 1 : 1 + conversation->count / 3)));
}

/* What returns a connection to TCP comes mostly near its end, so that most bytes are fast. */
static bool comes_up_late(struct gap *gap, enum ingredient ingredient)
{
    return comes_up(gap, ingredient, gap->draft->is_ending ? 5 : 120);
}

static void add_timed(struct gap *gap, enum action action, uint32_t least_us, uint32_t most_us)
{
    draft_append(gap->draft, gap->side,
                 (struct step){action, .us = any_size(&gap->dice, least_us, most_us)});
}

static void add_delays(struct gap *gap)
{
    const struct connection *connection = gap->draft->connection;
    /* A process that is stopped until its death was never given its quiet second. */
    bool may_stop = connection->ending != END_KILL_QUIET || connection->leaver == gap->side;

    if (comes_up(gap, WITH_PAUSES, 4))
        add_timed(gap, DO_PAUSE, 50, 50000);
    if (comes_up(gap, WITH_LONG_PAUSES, 25))
        add_timed(gap, DO_PAUSE, 300000, 1500000);
    if (comes_up_late(gap, WITH_SWITCHES))
        add_timed(gap, DO_SWITCH_OFF, 1000, 100000);
    if (may_stop && comes_up(gap, WITH_STOPS, gap->draft->is_ending ? 6 : 15))
        add_timed(gap, DO_STOP_PEER, 4000, 1500000);
    if (may_stop && gap->draft->is_ending && comes_up(gap, WITH_LONG_STOPS, 6))
        add_timed(gap, DO_STOP_PEER, 12000000, 12000000);
}

static void add_idle_child(struct gap *gap, enum child child)
{
    struct step step = {DO_IDLE_CHILD, .child = child, .us = any_size(&gap->dice, 100, 100000)};

    step.is_plain = child != BY_FORK && one_in(&gap->dice, 2);
    draft_append(gap->draft, gap->side, step);
}

static void add_heir(struct gap *gap, enum child child, bool is_plain)
{
    const struct connection *connection = gap->draft->connection;
    /* The runner expects the process that it started to exit or die, so that one keeps the rest. */
    bool may_give = connection->ending < END_EXIT || connection->leaver != gap->side;
    enum action action = one_in(&gap->dice, 2) && may_give ? DO_GIVE : DO_LEND;

    draft_append(gap->draft, gap->side,
                 (struct step){action, .child = child, .is_plain = is_plain});
}

static void add_heirs(struct gap *gap)
{
    if (comes_up_late(gap, WITH_FORKS)) {
        add_heir(gap, BY_FORK, false);
    } else if (comes_up_late(gap, WITH_SPAWNS)) {
        enum child child = between(&gap->dice, BY_SPAWN_DUP2, BY_SYSTEM);

        add_heir(gap, child, child == BY_SPAWN_DUP2 && one_in(&gap->dice, 2));
    } else if (comes_up_late(gap, WITH_LEAKS)) {
        add_heir(gap, between(&gap->dice, BY_SPAWN, BY_SYSTEM), true);
    }
}

void draft_append_with_extras(struct draft *draft, int side, struct step step)
{
    struct gap gap = {draft, side, .base = dice_for(draft->dice, 2 * draft->steps[side]++ + side)};

    if (draft->connection->scripts[side].count < EXTRAS_UP_TO) {
        add_delays(&gap);
        if (comes_up(&gap, WITH_DUP, 8))
            draft_append(draft, side, (struct step){.action = DO_DUP});
        if (comes_up(&gap, WITH_IDLE_FORKS, 12))
            add_idle_child(&gap, BY_FORK);
        if (comes_up_late(&gap, WITH_IDLE_SPAWNS))
            add_idle_child(&gap, between(&gap.dice, BY_SPAWN, BY_SYSTEM));
        if (step.action <= DO_READ_TO_END) {
            step.uses_stdio = comes_up_late(&gap, WITH_FDOPEN);
            add_heirs(&gap);
        }
    }
    draft_append(draft, side, step);
}
