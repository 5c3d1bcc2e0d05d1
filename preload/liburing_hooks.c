#include "liburing_hooks.h"

#include "hook.h"
#include "process/lifecycle.h"
#include "process/rings.h"
#include "runtime/imports.h"

/* The start of struct io_uring, which liburing's inline functions make part of its ABI. */
struct queue {
    unsigned *kernel_words[2];
    unsigned *mask;
    unsigned *more_kernel_words[4];
    struct ring_request *requests;
    unsigned submitted, prepared;
    uint64_t rest_of_both_queues[15];
    unsigned flags;
};

static void judge_prepared(const struct queue *queue)
{
    if (queue->flags & SETUP_WIDE_REQUESTS)
        lifecycle_stay_on_tcp(REASON_IO_URING);
    else
        for (unsigned i = queue->submitted; i != queue->prepared; i++)
            ring_judge(&queue->requests[i & *queue->mask]);
}

#define SUBMITTING_FUNCTIONS(X)                                                                    \
    X(io_uring_submit)                                                                             \
    X(io_uring_submit_and_get_events)                                                              \
    X(io_uring_submit_and_wait)                                                                    \
    X(io_uring_submit_and_wait_min_timeout)                                                        \
    X(io_uring_submit_and_wait_reg)                                                                \
    X(io_uring_submit_and_wait_timeout)                                                            \
    X(io_uring_wait_cqe_timeout)                                                                   \
    X(io_uring_wait_cqes)                                                                          \
    X(io_uring_wait_cqes_min_timeout)

#define DEFINE_HOOK(name)                                                                          \
    __attribute__((weak, visibility("default"))) int name(struct queue *, long, long, long, long,  \
                                                          long);                                   \
    static int before_##name(struct queue *queue, long a, long b, long c, long d, long e)          \
    {                                                                                              \
        if (!process.dormant)                                                                      \
            RUN_AS_CALL(judge_prepared(queue));                                                    \
        return (name)(queue, a, b, c, d, e);                                                       \
    }
SUBMITTING_FUNCTIONS(DEFINE_HOOK)

void liburing_redirect(void)
{
#define IMPORT(name) {#name, before_##name},
    static const struct import imports[] = {SUBMITTING_FUNCTIONS(IMPORT)};

    if (io_uring_submit)
        imports_redirect_everywhere(imports, COUNT_OF(imports));
}
