/*
 * Decides whether a waiting thread spins before it sleeps, and for how long. Each thread keeps its
 * own history. A spin must cost less CPU than the sleep that it saves, so it suits a quick reply.
 * On a stream one sleep serves many calls, and a spin would burn a core that TCP leaves idle.
 *
 *     if (spin_begin(&spin, deadline)) {
 *         while (!found && spin_again(&spin))
 *             found = has_events();
 *         spin_end(&spin, found);
 *     }
 */
#pragma once

#include "util/compiler.h"

struct spin {
    uint64_t began;
    uint64_t end;
    uint64_t now;
    unsigned rounds;
    bool yielding;
    bool gave_way; /* the last yield ran another thread */
};

bool spin_begin(struct spin *spin, uint64_t deadline);
bool spin_check_time(struct spin *spin);
void spin_end(const struct spin *spin, bool found);

enum { ROUNDS_PER_CLOCK = 16 };

/* Whether this round is one of those that can afford a system call. */
INLINE bool spin_is_slow_round(const struct spin *spin)
{
    return spin->yielding || spin->rounds % ROUNDS_PER_CLOCK == 0;
}

INLINE bool spin_again(struct spin *spin)
{
    spin->rounds++;
    if (spin_is_slow_round(spin))
        return spin_check_time(spin);
    cpu_relax();
    return true;
}
