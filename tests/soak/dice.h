/* Repeatable random choices. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

/* SplitMix64. */
static inline uint64_t roll(struct dice *dice)
{
    uint64_t value = dice->state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* New dice for one purpose. Rolling them leaves every other choice as it was. */
static inline struct dice dice_for(struct dice parent, uint64_t purpose)
{
    struct dice mixer = {roll(&parent) ^ purpose};

    return (struct dice){roll(&mixer)};
}

static inline uint32_t between(struct dice *dice, uint32_t least, uint32_t most)
{
    return least + roll(dice) % ((uint64_t)most - least + 1);
}

static inline bool one_in(struct dice *dice, uint32_t count)
{
    return between(dice, 1, count) == 1;
}

/* Each power of two is as likely as the next. Buffers end at them, so their neighbours are common.
 */
static inline uint32_t any_size(struct dice *dice, uint32_t least, uint32_t most)
{
    uint32_t power = 1U << between(dice, 31 - __builtin_clz(least), 31 - __builtin_clz(most));
    uint32_t size =
        one_in(dice, 3) ? between(dice, power - 1, power + 1) : between(dice, power, 2 * power - 1);

    return size < least ? least : size > most ? most : size;
}
