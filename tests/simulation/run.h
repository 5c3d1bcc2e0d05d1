/* The schedule being run: its dice, its trace and its verdict. The simulation has one thread. */
#pragma once

#include <setjmp.h>

#include "base/compiler.h"

enum side { SIDE_A, SIDE_B, SIDES };

#define FOR_EACH_SIDE(each) for (enum side each = SIDE_A; (each) < SIDES; (each)++)

struct run {
    uint64_t seed;
    uint64_t dice;
    bool tracing;
    unsigned step;
    unsigned depth; /* of steps taken in the middle of another */
    jmp_buf failed;
    jmp_buf *calls[SIDES]; /* where the step that each side is in began */
    char verdict[256];
};

extern struct run run;

INLINE enum side other(enum side side)
{
    return side == SIDE_A ? SIDE_B : SIDE_A;
}

/* From 0 to `bound` - 1. */
uint64_t roll(uint64_t bound);
bool one_in(uint64_t odds);

/* From 1 to `most`, and often one of those two. */
uint64_t some_of(uint64_t most);

/* Makes a step of one side. If that side dies in the middle, run_abandon ends the step. */
void run_call(void (*step)(enum side side), enum side side);
_Noreturn void run_abandon(enum side side);

void trace_line(enum side side, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define trace(...) (unlikely(run.tracing) ? trace_line(__VA_ARGS__) : (void)0)

/* Ends the schedule with a verdict. */
_Noreturn void fail(enum side side, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A count, "EOF" or the name of a negative errno. Valid until the next call. */
const char *result_text(long result);
