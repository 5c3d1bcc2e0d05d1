#include "describe.h"

#include <inttypes.h>
#include <limits.h>

const char *const side_names[2] = {"client", "server"};

static const char *const action_names[] = {
    [DO_ASK] = "",
    [DO_ANSWER] = "answer: ",
    [DO_DUPLEX] = "at once: ",
    [DO_WRITE_FIRST] = "writing first: ",
    [DO_READ_TO_END] = "up to EOF: ",
    [DO_SHUTDOWN] = "shutdown",
    [DO_CLOSE] = "close",
    [DO_DUP] = "dup",
    [DO_PAUSE] = "pause",
    [DO_AWAIT_PEER] = "wait for the peer to go",
    [DO_IDLE_CHILD] = "start an idle child",
    [DO_LEND] = "leave the next step to a child",
    [DO_GIVE] = "leave the rest to a child",
    [DO_STOP_PEER] = "stop the peer",
    [DO_SWITCH_OFF] = "shunt off",
    [DO_EXIT] = "exit",
    [DO_KILL_SOON] = "set a timer that kills",
    [DO_KILL] = "be killed",
};

void describe_step(FILE *out, const struct step *step)
{
    static const char *const children[] = {"fork", "posix_spawn with adddup2", "posix_spawn",
                                           "system"};

    fputs(action_names[step->action], out);
    if (step->send)
        fprintf(out, "send %u, ", step->send);
    if (step->receive)
        fprintf(out, "receive %u, ", step->receive);
    if (step->times > 1)
        fprintf(out, "%u times, ", step->times);
    if (step->piece)
        fprintf(out, "up to %u a call%s%s", step->piece, step->uses_stdio ? ", by stdio" : "",
                step->has_two_threads ? ", in two threads" : "");
    if (step->action >= DO_IDLE_CHILD && step->action <= DO_GIVE)
        fprintf(out, ", by %s%s", children[step->child], step->is_plain ? ", without Shunt" : "");
    if (step->us)
        fprintf(out, " (%.2f ms)", step->us / 1e3);
}

static void describe_habits(FILE *out, const struct habits *end)
{
    static const char *const waits[] = {"blocking", "poll", "select", "level", "edge", "one-shot"};

    fprintf(out, "process %u, %s", end->process, waits[end->waiting]);
    if (end->waiting != WAIT_BLOCKING && end->waiting != WAIT_EDGE && end->waits_first)
        fputs(" before each call", out);
    fputs(end->calls ? ", " : "", out);
    ingredients_print(out, end->calls);
    fputs(end->closes_on_exec ? ", SOCK_CLOEXEC" : "", out);
    fputs(end->has_large_buffer ? ", large SO_SNDBUF" : "", out);
    if (end->signal_us)
        fprintf(out, ", a signal every %u us %s SA_RESTART", end->signal_us,
                end->restarts ? "with" : "without");
    if (end->fatal_signal)
        fprintf(out, ", dies of signal %d", end->fatal_signal);
}

void describe_conversation(FILE *out, const struct plan *plan, unsigned number)
{
    const struct conversation *conversation = &plan->conversations[number];

    fprintf(out, "  conversation %u, of %u connections\n", number, conversation->count);
    for (int side = CLIENT; side <= SERVER; side++) {
        fprintf(out, "    %s: ", side_names[side]);
        describe_habits(out, &conversation->ends[side]);
        fputc('\n', out);
    }
}

void describe_script(FILE *out, const struct script *script, unsigned current)
{
    for (unsigned i = 0; i < script->count; i++) {
        fprintf(out, "      %s %3u  ", i == current ? "->" : "  ", i);
        describe_step(out, &script->steps[i]);
        fputc('\n', out);
    }
}

void describe_plan(FILE *out, const struct plan *plan)
{
    fprintf(out, "seed %" PRIu64 " has ", plan->seed);
    ingredients_print(out, plan->used);
    fputc('\n', out);
    for (unsigned i = 0; i < plan->count; i++) {
        describe_conversation(out, plan, i);
        for (unsigned j = 0; j < plan->conversations[i].count; j++) {
            for (int side = CLIENT; side <= SERVER; side++) {
                fprintf(out, "    the %s of connection %u\n", side_names[side], j);
                describe_script(out, &plan->conversations[i].connections[j].scripts[side],
                                UINT_MAX);
            }
        }
    }
}
