/* Turns a seed into processes, conversations, and the traffic of each connection. */
#include <signal.h>

#include "draft.h"

enum { CALLS_PER_STEP = 500, QUIET_US = 1100000 };

/* Purposes for dice, beside the ingredients and the numbers of things. */
enum { FOR_HABITS = 1000, FOR_TRAFFIC = 2000, FOR_ENDING, FOR_CONVERSATION = 3000 };

static uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static struct step moving(struct dice *dice, enum action action, uint32_t send, uint32_t receive)
{
    uint32_t piece = any_size(dice, 1 + larger(send, receive) / CALLS_PER_STEP, CALL_MAX);

    return (struct step){action, send, receive, .times = 1,
                         .piece = one_in(dice, 4) ? CALL_MAX : piece};
}

/* Half of the time in two steps, so that extras also come in the middle of a message. */
static void add_part(struct draft *draft, struct dice *dice, int side, uint32_t size, bool sends)
{
    uint32_t first = one_in(dice, 2) ? between(dice, 1, size) : size;
    uint32_t parts[] = {first, size - first};

    for (int i = 0; i < 2 && parts[i]; i++)
        draft_append_with_extras(draft, side,
                                 moving(dice, DO_ASK, sends ? parts[i] : 0, sends ? 0 : parts[i]));
}

static void add_message(struct draft *draft, struct dice *dice, int sender, uint32_t size)
{
    add_part(draft, dice, sender, size, true);
    add_part(draft, dice, !sender, size, false);
}

static void add_chat(struct draft *draft, struct dice *dice, int asker)
{
    uint32_t question = any_size(dice, 1, 4 * KIB);
    uint32_t answer = any_size(dice, 1, 32 * KIB);
    uint32_t times = any_size(dice, 1, 200);

    draft_append_with_extras(draft, asker,
                             (struct step){DO_ASK, question, answer, times, .piece = CALL_MAX});
    draft_append_with_extras(draft, !asker,
                             (struct step){DO_ANSWER, answer, question, times, .piece = CALL_MAX});
}

static void add_crossing(struct draft *draft, struct dice *dice, uint32_t most, bool writes_first)
{
    uint32_t least = writes_first ? most / 8 : most / 64;
    uint32_t sizes[2];

    for (int side = CLIENT; side <= SERVER; side++)
        sizes[side] = any_size(dice, least, most);

    enum action action = draft_takes(draft, WITH_WRITE_FIRST, writes_first) ? DO_WRITE_FIRST
                         : draft_takes(draft, WITH_DUPLEX, true)            ? DO_DUPLEX
                                                                            : DO_ASK;
    for (int side = CLIENT; side <= SERVER; side++) {
        struct step step = moving(dice, action == DO_ASK && side == SERVER ? DO_ANSWER : action,
                                  sizes[side], sizes[!side]);

        step.has_two_threads =
            (one_in(dice, 3) || draft->conversation->ends[side].waiting == WAIT_BLOCKING) &&
            action != DO_ASK;
        draft_append_with_extras(draft, side, step);
    }
}

static void add_round(struct draft *draft, struct dice *dice, uint32_t most)
{
    int side = (int)between(dice, CLIENT, SERVER);
    unsigned kind = between(dice, 0, 7);

    if (kind == 0)
        add_message(draft, dice, side, any_size(dice, 1, most));
    else if (kind <= 3)
        add_message(draft, dice, side, any_size(dice, most / 8, most));
    else if (kind <= 5)
        add_chat(draft, dice, side);
    else
        add_crossing(draft, dice, most, kind == 7);
}

static void add_last_read(struct draft *draft, struct dice *dice, int side, uint32_t size)
{
    uint32_t first = between(dice, 0, size);
    struct step start = moving(dice, DO_ASK, 0, first);
    bool is_quiet = draft->connection->ending == END_KILL_QUIET;

    if (one_in(dice, 2) && first && draft->connection->ending != END_KILL_SENDING) {
        draft_append_with_extras(draft, side, start);
        size -= first;
    }
    if (draft_takes(draft, WITH_LATE_READERS, one_in(dice, 1 + draft->conversation->count / 2)))
        draft_append(draft, side, (struct step){DO_AWAIT_PEER, .us = 100000 + is_quiet * QUIET_US});
    draft_append_with_extras(draft, side, moving(dice, DO_READ_TO_END, 0, size));
}

static void add_departure(struct draft *draft, struct dice *dice, uint32_t size)
{
    enum ending ending = draft->connection->ending;
    int side = draft->connection->leaver;

    if (ending == END_KILL_SENDING) {
        draft_append(draft, side, (struct step){DO_KILL_SOON, .us = any_size(dice, 20, 2000)});
        draft_append(draft, side, moving(dice, DO_ASK, size, 0));
    } else {
        add_part(draft, dice, side, size, true);
    }
    if (ending == END_CLOSE || ending == END_KILL_CLOSED)
        draft_append_with_extras(draft, side, (struct step){.action = DO_CLOSE});
    if (ending == END_HALF_CLOSE)
        draft_append_with_extras(draft, side, (struct step){.action = DO_SHUTDOWN});
    if (ending == END_EXIT)
        draft_append_with_extras(draft, side, (struct step){.action = DO_EXIT});
    if (ending > END_EXIT)
        draft_append(draft, side,
                     (struct step){DO_KILL, .us = ending == END_KILL_QUIET ? QUIET_US : 0});
}

/* Nobody leaves with bytes unread, since TCP would then reset at a moment that cannot be planned.
 */
static void add_ending(struct draft *draft, struct dice *dice, uint32_t most)
{
    enum ending ending = draft->connection->ending;
    int leaver = draft->connection->leaver;
    uint32_t size = any_size(dice, one_in(dice, 3) ? 1 : 32 * KIB, most / 4);

    draft->is_ending = true;
    if (ending == END_BOTH_CLOSE) {
        add_message(draft, dice, leaver, size);
        draft_append_with_extras(draft, leaver, (struct step){.action = DO_CLOSE});
    } else {
        size = ending == END_KILL_SENDING ? most : size;
        add_departure(draft, dice, size);
        add_last_read(draft, dice, !leaver, size);
    }
    if (ending == END_HALF_CLOSE) {
        size = any_size(dice, KIB, most);
        add_part(draft, dice, !leaver, size, true);
        add_last_read(draft, dice, leaver, size);
        draft_append_with_extras(draft, leaver, (struct step){.action = DO_CLOSE});
    }
    draft_append_with_extras(draft, !leaver, (struct step){.action = DO_CLOSE});
}

/* An end that exits or dies gets a process of its own, on the same host, so no other is cut off. */
static void choose_ending(struct draft *draft, struct dice dice, bool is_last)
{
    struct connection *connection = draft->connection;
    enum ending ordinary = between(&dice, END_CLOSE, END_HALF_CLOSE);
    enum ending fatal = between(&dice, END_KILL_CLOSED, END_KILL_SENDING);
    unsigned kind = between(&dice, 0, 3);

    connection->leaver = (int)between(&dice, CLIENT, SERVER);
    if (draft_takes(draft, WITH_KILLS, is_last && kind <= 1))
        connection->ending = fatal;
    else if (draft_takes(draft, WITH_EXITS, is_last && kind == 2))
        connection->ending = END_EXIT;
    else if (ordinary != END_HALF_CLOSE || draft_takes(draft, WITH_HALF_CLOSE, true))
        connection->ending = ordinary;
    if (connection->ending < END_EXIT)
        return;

    struct habits *end = &draft->conversation->ends[connection->leaver];
    end->process = 4 + 2 * (draft->conversation - draft->plan->conversations) + end->process % 2;
    if (connection->ending != END_EXIT)
        end->fatal_signal = one_in(&dice, 2) ? SIGKILL : SIGTERM;
}

static void choose_habits(struct draft *draft, struct dice dice, struct habits *end)
{
    static const enum ingredient calls[] = {WITH_VECTORS, WITH_PEEKS, WITH_WAITALL, WITH_SENDFILE};
    uint32_t signal_us = any_size(&dice, 200, 10000);

    for (int tries = 0; tries < 2; tries++) {
        enum waiting waiting = between(&dice, WAIT_POLL, WAIT_ONE_SHOT);

        if (draft_takes(draft, WITH_POLL + (waiting - WAIT_POLL), !end->waiting))
            end->waiting = waiting;
    }
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (draft_takes(draft, calls[i], !one_in(&dice, 3)))
            end->calls |= set_of(calls[i]);
    end->waits_first = one_in(&dice, 2);
    end->closes_on_exec = one_in(&dice, 2);
    end->has_large_buffer = one_in(&dice, 2);
    end->restarts = one_in(&dice, 2);
    if (draft_takes(draft, WITH_SIGNALS, !one_in(&dice, 3)))
        end->signal_us = signal_us;
}

static void add_conversation(struct draft *draft, struct dice base, unsigned pairs)
{
    struct conversation *conversation = &draft->plan->conversations[draft->plan->count++];
    struct dice dice = base;
    unsigned count = between(&dice, 4, CONNECTIONS_MAX);
    unsigned host = between(&dice, 0, 1);
    bool is_series = draft_takes(draft, WITH_SERIES, one_in(&dice, 3));
    uint32_t most = !is_series ? 8 * MIB : one_in(&dice, 5) ? 128 * KIB : 3 * MIB;

    draft->conversation = conversation;
    conversation->count = is_series ? count : 1;
    for (int side = CLIENT; side <= SERVER; side++) {
        conversation->ends[side].process = 2 * between(&dice, 0, pairs - 1) + (host ^ side);
        choose_habits(draft, dice_for(base, FOR_HABITS + side), &conversation->ends[side]);
    }
    for (unsigned i = 0; i < conversation->count; i++) {
        draft->connection = &conversation->connections[i];
        draft->dice = dice_for(base, i);
        draft->steps[CLIENT] = draft->steps[SERVER] = 0;
        draft->is_ending = false;
        choose_ending(draft, dice_for(draft->dice, FOR_ENDING), i + 1 == conversation->count);

        struct dice traffic = dice_for(draft->dice, FOR_TRAFFIC);
        for (unsigned left = is_series ? between(&traffic, 1, 2) : between(&traffic, 2, 12); left;
             left--)
            add_round(draft, &traffic, most);
        add_ending(draft, &traffic, most);
    }
}

void plan_generate(struct plan *plan, uint64_t seed, ingredient_set allowed)
{
    struct dice base = {seed};
    struct dice dice = base;
    struct draft draft = {.plan = plan};
    unsigned pairs = between(&dice, 1, 2);

    /* With everything in each program, one ingredient would often hide another's faults. */
    for (int i = 0; i < INGREDIENT_COUNT; i++)
        if (one_in(&dice, ingredient_rarity(i)))
            draft.enabled |= set_of(i) & allowed;
    plan->seed = seed;
    for (unsigned i = 0, count = between(&dice, 1, CONVERSATIONS_MAX); i < count; i++)
        add_conversation(&draft, dice_for(base, FOR_CONVERSATION + i), pairs);
}
