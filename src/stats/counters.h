/* The process's counters, which `shunt stat` reads. Any thread may change them. */
#pragma once

#include "stats/counters_format.h"
#include "util/compiler.h"

/* Never NULL: before the first connection, or with no place to keep them, nobody reads it. */
struct counters_header *counters_header(void);

/* From now on the counters are kept in `header`, which starts as a copy of them. */
void counters_move(struct counters_header *header);

#define counter_add(name, amount)                                                                  \
    ((void)__atomic_fetch_add(&counters_header()->name, (uint64_t)(amount), __ATOMIC_RELAXED))
