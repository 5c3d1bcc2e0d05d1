/* What Shunt knows about the calling thread and its process. Each thread touches only its own. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/types.h>

#include "base/compiler.h"

struct thread {
    /* Separate bytes, since a signal handler may change one while the thread updates another. */
    union {
        struct {
            volatile uint8_t locks; /* if held, a call is from a signal handler or rdma-core */
            volatile bool deferred; /* a handler left work for when the last lock is released */
            volatile bool vforked;  /* a vfork child changed descriptors, and may still run */
            volatile bool internal; /* one of Shunt's own threads */
        };
        volatile uint32_t unusual; /* any of them */
    };
    void (*volatile run_deferred)(void);
    unsigned context; /* 0 until thread_context assigns one */
};

struct process {
    _Atomic pid_t pid;
    _Atomic unsigned epoch; /* changes whenever another process gets copies of the descriptors */
};

extern THREAD_LOCAL struct thread thread;
extern struct process process;

/* A small number for this thread. Connections of one context share links, and others' do not. */
unsigned thread_context(void);

/* Starts one of Shunt's own threads, detached and with every signal blocked. */
bool thread_start(void *(*run)(void *), void *argument);
void thread_become_internal(const char *name);

void thread_block_signals(sigset_t *saved);
void thread_restore_signals(const sigset_t *saved);
void thread_nap(uint64_t duration);

/* Whether this is a vfork child, which runs in its parent's memory and must not change it. */
bool process_is_borrowed(void);

/* A random number of IDENTITY_BITS that names this process to others. Never 0. */
enum { IDENTITY_BITS = 60 };
uint64_t process_identity(void);

/* In a forked child: forgets all PER_PROCESS state. */
void process_forked(void);

/*
 * glibc's older clean-up handlers cost no setjmp, and unlike pthread_cleanup_push they also run
 * when a signal handler leaves by longjmp.
 */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
                           void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* Evaluates `call`, and runs undo(argument) only if the thread is cancelled or jumps out of it. */
#define UNDO_IF_ABANDONED(call, undo, argument)                                                    \
    ({                                                                                             \
        struct _pthread_cleanup_buffer cleanup_;                                                   \
        _pthread_cleanup_push(&cleanup_, undo, argument);                                          \
        __auto_type result_ = (call);                                                              \
        _pthread_cleanup_pop(&cleanup_, 0);                                                        \
        result_;                                                                                   \
    })
