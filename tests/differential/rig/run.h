/* What a running case knows about its surroundings, and how it waits. Set before any case starts.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shunt.h"

struct surroundings {
    enum shunt_path transport; /* the one under test, in both runs of a case */
    bool reference;            /* this is the run on kernel TCP, with nothing preloaded */
    int slowness;              /* stretches every quiet period */
    int watchdog_s;
    const char *ipv4, *ipv6; /* addresses of this host that the transport can serve */
    const char *program;     /* this binary */
};

extern struct surroundings surroundings;

static inline enum shunt_path expected_path(void)
{
    return surroundings.reference ? SHUNT_PATH_TCP : surroundings.transport;
}

/* A timeout that outlasts the watchdog: a lost wake-up must fail the case, not merely delay it. */
enum { LONG_WAIT_MS = 3600 * 1000 };

long now_us(void);
void sleep_us(long duration);

/* For showing that nothing happens. If it is too short a fault is missed, but none is invented. */
int quiet_ms(void);
void stay_quiet(void);

/* Waits for a condition, and fails the case shortly before the watchdog would. */
#define AWAIT(condition)                                                                           \
    for (long await_began = now_us(); !(condition);)                                               \
    pause_or_give_up(await_began, #condition)
void pause_or_give_up(long began, const char *condition);

/* Zeroed memory that later forks share. */
void *shared_memory(size_t size);

#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
