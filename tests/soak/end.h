/* One end of a connection, in the process that runs its script just now. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "board.h"
#include "waiter.h"

enum { IDLE_CHILDREN_MAX = 8 };

struct end {
    unsigned conversation, number;
    int side;
    const struct habits *habits;
    const struct connection *connection;
    struct progress *progress;
    struct tally *own;
    const struct tally *peer;

    int fd;
    struct waiter waiter;
    timer_t timer;
    char *buffer; /* CALL_MAX bytes, for the thread that receives */
    pid_t idle_children[IDLE_CHILDREN_MAX];
    unsigned idle_count;
};

/* Makes the calling thread this end's. It has no socket yet. */
struct end end_at(unsigned conversation, unsigned number, int side);

/* Starts and stops what a child does not inherit or cannot share: the epoll set and the signals. */
void end_start(struct end *end);
void end_stop(struct end *end);

static inline unsigned end_stream(const struct end *end, int sender)
{
    return (end->conversation * CONNECTIONS_MAX + end->number) * 2 + sender;
}

/* Makes the calling thread the one that sends while the end's own receives. */
void end_join_as_sender(const struct end *end);

/* Tells the runner which call this thread is about to make. */
void doing(const char *call, size_t size);

/* Reports that this thread's end has seen what TCP would not do. It then waits to be killed. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* For the program's calls that cannot fail on TCP. */
#define CHECK(call) check((doing(#call, 0), (long)(call)), #call)
long check(long result, const char *what);
