/* The two ways to run the world: one schedule from a seed, or every schedule of a small scenario.
 */
#pragma once

#include <setjmp.h>

#include "world.h"

enum { CHOICES_MAX = 24, MOVES_MAX = 52 };

/* The numbers of two moves, to which the side is added. */
enum { MOVE_CONTINUE = 0, MOVE_WRITE = SIDES };

/* The choices of one move. Once `taken` passes `given`, each is 0 and is recorded. */
struct choices {
    uint8_t given, taken;
    uint8_t values[CHOICES_MAX], bounds[CHOICES_MAX];
};

/* choice.c */
extern struct choices *scripted; /* NULL: `choose` rolls the dice */
extern uint64_t dice;
extern jmp_buf failed;
extern char verdict[256];

/* Moves on to the next combination. False after the last. */
bool choices_next(struct choices *choices);

/* moves.c. A move is a number below MOVES_MAX. With none possible, the schedule has ended. */
void programs_choose(void);
void world_upgrade(void);         /* lets everything but the programs run, until it rests */
void world_start(unsigned after); /* as SHUNT_AFTER */
unsigned moves_possible(uint8_t possible[MOVES_MAX]);
bool move_is_fault(unsigned move);
void move_make(unsigned move);
void judge_the_end(void);
void coverage_note(uint64_t *seen);
void coverage_add(uint64_t seen);
void coverage_print(void);

/* Both return false if a promise was broken, which `verdict` then describes. */
bool schedule_run(uint64_t seed);

struct scenario {
    bool shares_memory;
    bool network_fails; /* and nothing else does */
    bool upgraded;      /* both directions are fast before the programs begin */
    unsigned sent_by_a, sent_by_b, faults;
};

bool explore(const struct scenario *scenario, uint64_t *states);
