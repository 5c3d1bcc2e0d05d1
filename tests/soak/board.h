/*
 * The memory that a program's processes share with the runner. It holds the plan and all progress,
 * so a child can carry on with a script, and the runner can say where each thread is.
 */
#pragma once

#include <netinet/in.h>
#include <stdatomic.h>

#include "plan.h"

enum { RECEIVING, SENDING };

/* One end of one connection. */
struct tally {
    _Atomic uint64_t sent; /* what send has accepted */
    _Atomic uint64_t received;
    _Atomic uint64_t received_on_tcp; /* by the kernel's count */
    _Atomic bool is_leaving;
    _Atomic bool was_reset; /* where that is allowed */
};

struct activity {
    _Atomic int thread;
    char call[24];
    size_t size;
};

/* One end of a conversation. */
struct progress {
    _Atomic unsigned connection, step;
    _Atomic uint64_t moves; /* grows with each step, and each call that moves bytes */
    _Atomic bool is_done;
    _Atomic bool has_request;      /* The runner is to carry out the current step. */
    struct activity activities[2]; /* The second is that of a thread that only sends. */
    struct tally tallies[CONNECTIONS_MAX];
};

struct board {
    struct plan plan;
    struct in_addr addresses[2];
    bool may_lose_at_a_kill; /* The bytes travel by RDMA. */
    char pattern_path[64];
    _Atomic in_port_t ports[CONVERSATIONS_MAX];
    struct progress progress[CONVERSATIONS_MAX][2];
    atomic_flag is_failing;
    _Atomic bool has_failed;
    char failure[512];
};

/* How a process finds the board, the program itself, and the library if there is one. */
#define BOARD_VARIABLE "SOAK_BOARD"
#define PROGRAM_VARIABLE "SOAK_PROGRAM"
#define LIBRARY_VARIABLE "SOAK_LIBRARY"

extern struct board *board;

/* Keeps only the first failure, since others tend to follow from it. */
__attribute__((format(printf, 1, 2))) void board_note_failure(const char *format, ...);
