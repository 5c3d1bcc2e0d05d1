#include "rig/pattern.h"

#include <string.h>

/* A prime, so that no buffer or window size is a multiple of it. */
enum { PERIOD = 65521, REPEATS = FLOOD_SIZE / PERIOD + 2 };

static char pattern[(size_t)REPEATS * PERIOD];

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

void pattern_prepare(void)
{
    uint64_t state = 0;

    for (size_t i = 0; i < PERIOD; i++)
        pattern[i] = (char)next_random(&state);
    for (size_t i = 1; i < REPEATS; i++)
        memcpy(pattern + i * PERIOD, pattern, PERIOD);
}

char *pattern_at(uint64_t offset)
{
    return pattern + offset % PERIOD;
}
