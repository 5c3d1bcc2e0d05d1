/*
 * The doctor's test transfer. It needs a process under the preload, so the doctor starts
 * `shunt probe`, whose standard input is a Unix socket: a request goes in, and a result comes out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shunt.h"

#define PROBE_SIZE_MAX (64ULL << 30)

enum probe_role { PROBE_LOOPBACK, PROBE_LISTEN, PROBE_CONNECT };

struct probe_request {
    enum probe_role role;
    unsigned port;
    uint64_t size;
    uint64_t timeout_ms;
    uint64_t measure_ms; /* for each part of a measurement; the connecting end's counts */
    bool measures;       /* in place of the transfer */
    char host[256];      /* to connect to, or to listen on; "" listens on all */
};

enum { PROBE_STREAMS = 4 };

/* Times are in nanoseconds, and rates in bytes a second. CPU is for a GiB on one stream. */
enum figure { ROUND_TRIP, ONE_STREAM, SEVERAL_STREAMS, SENDERS_CPU, RECEIVERS_CPU, FIGURES };

enum probe_outcome { PROBE_NOT_CONNECTED, PROBE_BROKEN, PROBE_COMPLETE };

struct probe_result {
    enum probe_outcome outcome;
    char problem[400];      /* unless it is complete */
    bool preloaded;         /* Shunt answered the query */
    struct shunt_info info; /* after the last byte of data */
    double seconds;         /* moving data, in both directions */
    bool is_to_measure;     /* both ends are ready for that */
    uint64_t figures[FIGURES];
};

/* Sends `size` bytes and receives the other end's, checking both. One end goes `first`. */
void probe_exchange(int fd, bool first, const struct probe_request *request,
                    struct probe_result *result);

/* Takes each figure once. The end that goes `first` sends, and both get all the figures. */
void probe_measure(const int fds[PROBE_STREAMS], bool first, uint64_t milliseconds,
                   struct probe_result *result);

/* Sends or receives all of `size`. Otherwise it puts the problem in `result`. */
bool probe_move(int fd, bool sending, void *bytes, size_t size, struct probe_result *result);
