/*
 * The processor's own clock. Unlike CLOCK_MONOTONIC it never needs a system call, and is the same
 * in every time namespace. Its unit is unknown, so it serves only to put events in order.
 */
#pragma once

#include "runtime/thread.h"

/* Read after the memory accesses before it, and before those after it. It never repeats. */
INLINE uint64_t ticks_now(void)
{
    uint64_t ticks = 0;

#if defined(__x86_64__)
    __builtin_ia32_lfence();
    ticks = __builtin_ia32_rdtsc();
    __builtin_ia32_lfence();
#elif defined(__aarch64__)
    /* This counter may tick only every 40 ns, so the low bits count a thread's readings. */
    __asm__ volatile("dsb ishld; isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
    ticks = thread.last_ticks = max_u64(ticks << 4, thread.last_ticks + 1);
#endif
    return ticks;
}
