/* What Shunt does just before the program confines itself. */
#pragma once

#include "process/filter.h"

/* It is about to lose its files, or the right to start threads. */
void lockdown_prepare(void);

/* The calling thread is about to get a table of descriptors that no other thread shares. */
void lockdown_expect_own_table(void);

/* After the kernel has refused what it allows only to a lone thread: whether to try again. */
bool lockdown_end_threads(void);

/* `filter` is NULL for seccomp's strict mode. */
void lockdown_expect_filter(const struct sock_fprog *filter);
