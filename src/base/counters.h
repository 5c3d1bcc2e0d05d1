/*
 * Writes the counters that `shunt stat` reads. Any thread may change a process counter; a
 * connection's record belongs to whoever holds that socket's lock.
 */
#pragma once

#include "base/compiler.h"
#include "base/counters_format.h"

/* Never NULL: before the first connection, or with no place to keep them, nobody reads it. */
struct counters_header *counters_header(void);

#define counter_add(name, amount)                                                                  \
    ((void)__atomic_fetch_add(&counters_header()->name, (uint64_t)(amount), __ATOMIC_RELAXED))

/* A zeroed record for a new connection, or NULL. */
struct connection_record *counters_open_record(void);

/* Adds the record to the totals of closed connections, and frees it. */
void counters_close_record(struct connection_record *record);
