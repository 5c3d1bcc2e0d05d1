/* Room for the bookkeeping of one call to poll or select. It is pooled, since a thread may exit. */
#pragma once

#include "memory/object_pool.h"

struct scratch {
    void *memory;
    size_t size;
    struct pool_entry pooled;
};

/* With at least `size` bytes of `memory`; or NULL. */
struct scratch *scratch_take(size_t size);
void scratch_release(void *scratch);
