/*
 * Keeps the descriptors behind an rsocket out of the program's way.
 *
 * librdmacm opens them on its own threads and remembers their numbers where Shunt cannot update
 * them. So its calls that open one are redirected, and give it one of Shunt's own.
 * Calls on threads that have not called redirect_enter pass through unchanged.
 */
#pragma once

#include <rdma/rsocket.h>

#include "runtime/library.h"
#include "runtime/own_fd.h"

#define RSOCKET_FUNCTIONS(X)                                                                       \
    X(rsocket)                                                                                     \
    X(rbind)                                                                                       \
    X(rlisten)                                                                                     \
    X(raccept)                                                                                     \
    X(rconnect)                                                                                    \
    X(rclose)                                                                                      \
    X(rsend)                                                                                       \
    X(rrecv)                                                                                       \
    X(rpoll)                                                                                       \
    X(rsetsockopt)                                                                                 \
    X(rfcntl)                                                                                      \
    X(rgetsockname)

struct rsocket_api {
    RSOCKET_FUNCTIONS(LIBRARY_FUNCTION)
};

extern struct rsocket_api rsockets;

/* On the worker thread, after rdma_core_open. False if this librdmacm cannot be redirected. */
bool redirect_install(void);

/* For the rest of this thread's life, and in the threads that librdmacm starts from it. */
void redirect_enter(void);
