/* What programs are made of, by the names that --without and --only take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The number says that one program in so many may have the ingredient. */
#define INGREDIENTS(X)                                                                             \
    X(POLL, "poll", 2, "waits in poll")                                                            \
    X(SELECT, "select", 2, "waits in select")                                                      \
    X(LEVEL, "level", 2, "waits in epoll, level-triggered")                                        \
    X(EDGE, "edge", 2, "waits in epoll, edge-triggered")                                           \
    X(ONE_SHOT, "one-shot", 2, "waits in epoll with EPOLLONESHOT")                                 \
    X(VECTORS, "vectors", 2, "readv, writev, recvmsg and sendmsg")                                 \
    X(PEEKS, "peeks", 2, "MSG_PEEK")                                                               \
    X(WAITALL, "waitall", 2, "MSG_WAITALL")                                                        \
    X(SENDFILE, "sendfile", 2, "sendfile")                                                         \
    X(DUP, "dup", 2, "moves the socket to another number")                                         \
    X(HALF_CLOSE, "half-close", 1, "shutdown, and then a reply")                                   \
    X(DUPLEX, "duplex", 1, "sends and receives at once, in one thread or two")                     \
    X(WRITE_FIRST, "write-first", 3, "both ends write before they read")                           \
    X(SERIES, "series", 1, "many connections to one port")                                         \
    X(PAUSES, "pauses", 2, "pauses of up to 50 ms")                                                \
    X(LONG_PAUSES, "long-pauses", 4, "pauses of 0.3 to 1.5 s")                                     \
    X(LATE_READERS, "late-readers", 2, "reads the last bytes once their sender has gone")          \
    X(FORKS, "forks", 3, "a forked child takes the socket, for a step or for good")                \
    X(IDLE_FORKS, "idle-forks", 3, "a forked child holds every socket and does nothing")           \
    X(SPAWNS, "spawns", 3, "a new program takes the socket, with or without Shunt")                \
    X(IDLE_SPAWNS, "idle-spawns", 3, "system or posix_spawn of a program that does nothing")       \
    X(LEAKS, "leaks", 4, "a program without Shunt uses a socket that merely leaked to it")         \
    X(FDOPEN, "fdopen", 3, "fread and fwrite")                                                     \
    X(SIGNALS, "signals", 3, "a timer's signals, with and without SA_RESTART")                     \
    X(STOPS, "stops", 3, "the peer is stopped for up to 1.5 s")                                    \
    X(LONG_STOPS, "long-stops", 40, "the peer is stopped for 12 s")                                \
    X(EXITS, "exits", 2, "a sender exits with its socket open")                                    \
    X(KILLS, "kills", 2, "a sender is killed: in or after a send, when quiet, or after close")     \
    X(SWITCHES, "switches", 8, "shunt off, and later shunt on, for one process")

enum ingredient {
#define X(id, name, rarity, meaning) WITH_##id,
    INGREDIENTS(X)
#undef X
        INGREDIENT_COUNT
};

typedef uint64_t ingredient_set;

#define ALL_INGREDIENTS (((ingredient_set)1 << INGREDIENT_COUNT) - 1)

static inline ingredient_set set_of(enum ingredient ingredient)
{
    return (ingredient_set)1 << ingredient;
}

unsigned ingredient_rarity(enum ingredient ingredient);

/* Adds the names in a list such as "kills,stops". Returns false if one is unknown. */
bool ingredients_parse(const char *list, ingredient_set *set);

void ingredients_print(FILE *out, ingredient_set set);
void ingredients_explain(FILE *out);
