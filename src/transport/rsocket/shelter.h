/*
 * Keeps the descriptors behind an rsocket out of the program's way.
 *
 * librdmacm opens them on its own threads and remembers their numbers where Shunt cannot update
 * them. So its calls are redirected: each new descriptor becomes one of Shunt's own, and the
 * number that librdmacm knows is translated at every use, in case dup2 has moved it since.
 * Calls on threads that have not entered the shelter pass through unchanged.
 */
#pragma once

#include <rdma/rsocket.h>

#include "base/library.h"
#include "base/own_fd.h"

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
    X(rfcntl)                                                                                      \
    X(rgetsockname)

struct rsocket_api {
    RSOCKET_FUNCTIONS(LIBRARY_FUNCTION)
};

extern struct rsocket_api rsockets;

/* On the service thread, after rdma_core_open. False if this librdmacm cannot be sheltered. */
bool shelter_build(void);

/* For the rest of this thread's life, and in the threads that librdmacm starts from it. */
void shelter_enter(void);

/* Takes over a new descriptor, and returns the number that rpoll knows it by; or -1. */
int shelter_adopt(int fd);
void shelter_release(int number);

/* The descriptor that has that number now. Any thread. */
int shelter_translate(int number);
