/* What Shunt knows about the calling thread and its process. Each thread touches only its own. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/types.h>

#include "util/compiler.h"

enum held_signal { SIGNAL_NONE, SIGNAL_RESTARTS, SIGNAL_INTERRUPTS };

struct thread {
    union {
        struct {
            uint8_t locks; /* if any is held, a call is from rdma-core or a fault's handler */
            bool vforked;  /* a vfork child changed descriptors, and may still run */
            bool internal; /* one of Shunt's own threads */
        };
        uint32_t unusual; /* any of them */
    };

    /* See call.h. Separate bytes, since a wrapper may change one while the thread updates another.
     */
    volatile bool in_call;
    volatile bool may_cancel_at_once; /* cancellation may be asynchronous */
    union {
        struct {
            volatile uint8_t signal;         /* enum held_signal, the strongest that is held */
            volatile bool owes_cancellation; /* it is to be asynchronous again after the call */
        };
        volatile uint16_t awaits_end; /* either */
    };
    volatile uint64_t held_signals;

    /* What the kernel reads as a sleep begins, so that a signal just before it can still end it. */
    _Atomic uint32_t *volatile futex;
    volatile struct timespec timeout;

    unsigned wakes;       /* that are pending: see wake.h */
    uint64_t bytes_moved; /* on lanes, since the last wait */
    uint64_t last_ticks;  /* see ticks.h */
    unsigned context;     /* 0 until thread_number assigns one */
};

struct process {
    _Atomic pid_t pid;
    _Atomic unsigned epoch;   /* changes whenever another process gets copies of the descriptors */
    _Atomic unsigned dormant; /* the reason, if it is: see process/dormant.h */
    _Atomic bool has_changed_root;
};

extern THREAD_LOCAL struct thread thread;
extern struct process process;

/* A small number for this thread. Connections of one context share links, and others' do not. */
unsigned thread_number(void);

/* For a thread that has been created, and will call thread_become_internal. */
void thread_count_start(void);

/* Starts one of Shunt's own threads, detached and with every signal blocked. */
bool thread_start(void *(*run)(void *), void *argument);
void thread_become_internal(const char *name);

/* The same for a thread that runs until the process is dormant, and may sleep on `word`. */
void thread_become_resident(const char *name, _Atomic uint32_t *word);
void threads_await_end(void);

/* Starts such a thread now if Shunt has had any, and else before the first. False if that fails. */
bool threads_accompany(void *(*run)(void *));

/* Whether Shunt has started a thread in this process. */
bool threads_were_started(void);

/*
 * How many threads are not Shunt's, or -1 without /proc. The main thread always counts, and so
 * may one of Shunt's that is just starting or ending.
 */
int threads_of_program(void);

/* Calls `function` as this thread ends, unless the whole process does. First called at load. */
void thread_at_end(void (*function)(void));

/* All but faults, which kill the process if blocked, since other libraries may run meanwhile. */
void thread_hold_signals(sigset_t *saved);
void thread_restore_signals(const sigset_t *saved);
void thread_nap(uint64_t duration);

/* A futex's low bits are its user's. The others count wake-ups. */
enum { FUTEX_COUNT_ONE = 16 };

/* For a signal's wrapper. */
INLINE void thread_cut_sleep_short(void)
{
    thread.timeout.tv_sec = thread.timeout.tv_nsec = 0;
    if (thread.futex)
        atomic_fetch_add(thread.futex, FUTEX_COUNT_ONE);
}

/* Whether this is a vfork child, which runs in its parent's memory and must not change it. */
bool process_is_vfork_child(void);

/* A random number of IDENTITY_BITS that names this process to others. Never 0. */
enum { IDENTITY_BITS = 60 };
uint64_t process_identity(void);

/* In a forked child: forgets all PER_PROCESS state. */
void process_forked(void);
