/*
 * Waking a thread of this process. Under a lock that is put off until the caller holds none: on a
 * shared core, the sleeper would otherwise take over just to wait for that lock.
 */
#pragma once

#include "runtime/own_fd.h"

/* The kernel does not read the word, so it may be gone by then. */
void wake_futex(const _Atomic uint32_t *word);

/* `eventfd` must never be freed. */
void wake_eventfd(const struct own_fd *eventfd);
