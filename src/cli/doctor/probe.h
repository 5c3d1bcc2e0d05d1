/*
 * The doctor's test transfer. It needs a process under the preload, so the doctor starts
 * `shunt probe`, whose standard input is a Unix socket: a request goes in, and a result comes out.
 */
#pragma once

#include <stdbool.h>

#include "shunt.h"

#define PROBE_SIZE_MAX (64ULL << 30)

enum probe_role { PROBE_LOOPBACK, PROBE_LISTEN, PROBE_CONNECT };

struct probe_request {
    enum probe_role role;
    unsigned port;
    uint64_t size;
    uint64_t timeout_ms;
    char host[256]; /* to connect to, or to listen on; "" listens on all */
};

enum probe_outcome { PROBE_NOT_CONNECTED, PROBE_BROKEN, PROBE_COMPLETE };

struct probe_result {
    enum probe_outcome outcome;
    char problem[400];      /* unless it is complete */
    bool preloaded;         /* Shunt answered the query */
    struct shunt_info info; /* after the last byte of data */
    double seconds;         /* moving data, in both directions */
};

/* Sends `size` bytes and receives the other end's, checking both. One end goes `first`. */
void probe_exchange(int fd, bool first, uint64_t size, struct probe_result *result);
