/*
 * How a case is declared. Its body starts with `near` connected to `far` and proved accelerated,
 * and notes what it observes. It holds no expected values: those are what kernel TCP gives.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "rig/trace.h"

enum trait {
    PLAIN = 0,
    STAYS_FAST = 1 << 0,    /* the connection is proved accelerated again after the body */
    NO_LEAKS = 1 << 1,      /* both ends are closed after the body, and nothing may remain */
    THREADED = 1 << 2,      /* also run under ThreadSanitizer */
    TWO_PROCESSES = 1 << 3, /* makes no sense with both ends in one */
    UNCONNECTED = 1 << 4,   /* the body connects, and must prove the connection itself */
    SEEDED = 1 << 5,        /* run once for each seed, which is the body's variant number */
};

struct test_case {
    const char *file;
    const char *name;
    unsigned traits;
    void (*body)(size_t variant);
    const void *variants; /* an array of structures that each start with a name, or NULL */
    size_t variant_count;
    size_t variant_size;
    struct test_case *next;
};

void case_register(struct test_case *test);
const struct test_case *case_first(void);

/* Runs in a process of its own, and exits. */
noreturn void case_perform(const struct test_case *test, size_t variant, bool two_processes,
                           struct trace *trace);

#define REGISTER_CASE(id, ...)                                                                     \
    __attribute__((constructor)) static void register_##id(void)                                   \
    {                                                                                              \
        static struct test_case test = {.file = __FILE__, .name = #id, __VA_ARGS__};               \
        case_register(&test);                                                                      \
    }

#define CASE(id, trait_set)                                                                        \
    static void id(size_t variant);                                                                \
    REGISTER_CASE(id, .traits = (trait_set), .body = (id))                                         \
    static void id(__attribute__((unused)) size_t variant)

/* One case for each element of `table`, which the body knows as `each`. */
#define CASE_FOR_EACH(id, trait_set, table)                                                        \
    static void id(const __typeof__(*(table)) *each);                                              \
    static void id##_variant(size_t variant)                                                       \
    {                                                                                              \
        id(&(table)[variant]);                                                                     \
    }                                                                                              \
    REGISTER_CASE(id, .traits = (trait_set), .body = id##_variant, .variants = (table),            \
                  .variant_count = COUNT(table), .variant_size = sizeof *(table))                  \
    static void id(const __typeof__(*(table)) *each)
