/*
 * The program's calls into Shunt. None of its code runs in the middle of one, so no handler finds a
 * lock held, and no jump or cancellation abandons work halfway. As in a system call, a signal waits
 * for the end of the call (see signals.h), and a wait that it interrupts fails or starts over.
 *
 * The exception is INTERRUPTIBLE, where the thread holds no lock and counts as outside the call.
 */
#pragma once

#include <errno.h>

#include "runtime/thread.h"

/* In place of a result: the call is to be made again, once the handler has run. */
#define RESTART (-ERESTART)

void call_defer_cancellation(void);
void call_finish(void);

/* Returns whether the thread was in a call already, as it is when rdma-core calls libc. */
INLINE bool call_enter(void)
{
    bool is_nested = thread.in_call;

    thread.in_call = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(thread.may_cancel_at_once))
        call_defer_cancellation();
    return is_nested;
}

INLINE void call_leave(bool is_nested)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread.in_call = is_nested;
    if (unlikely(thread.awaits_end) && !is_nested)
        call_finish();
}

#define RUN_AS_CALL(statement)                                                                     \
    do {                                                                                           \
        bool is_nested_ = call_enter();                                                            \
        statement;                                                                                 \
        call_leave(is_nested_);                                                                    \
    } while (0)

/* Evaluates `sleep`, in which handlers run and the thread may be cancelled. */
#define INTERRUPTIBLE(sleep)                                                                       \
    ({                                                                                             \
        bool was_in_call_ = thread.in_call;                                                        \
        call_leave(false);                                                                         \
        long slept_ = (sleep);                                                                     \
        if (was_in_call_)                                                                          \
            call_enter();                                                                          \
        slept_;                                                                                    \
    })

/* For a wait that may be long. A handler that jumps out of it leaves the work undone. */
void call_nap(uint64_t duration);

/* pthread_setcanceltype, noting that the next call must defer cancellation. */
int call_set_cancel_type(int type, int *before);

/* glibc runs its older clean-up handlers at a longjmp too, and they cost no setjmp. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
                           void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

struct undo {
    void (*run)(void *argument); /* NULL once it has */
    void *argument;
};

void call_undo(void *argument);

/* Evaluates `work`, and runs undo(argument) only if the thread is cancelled or jumps out of it. */
#define UNDO_IF_ABANDONED(work, undo_function, argument)                                           \
    ({                                                                                             \
        struct undo undo_ = {undo_function, argument};                                             \
        struct _pthread_cleanup_buffer cleanup_;                                                   \
        _pthread_cleanup_push(&cleanup_, call_undo, &undo_);                                       \
        __auto_type result_ = (work);                                                              \
        _pthread_cleanup_pop(&cleanup_, 0);                                                        \
        result_;                                                                                   \
    })
