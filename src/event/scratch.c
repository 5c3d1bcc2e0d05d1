#include "event/scratch.h"

#include "memory/heap.h"

static PER_PROCESS struct object_pool pool;

struct scratch *scratch_take(size_t size)
{
    struct scratch *scratch = object_new(&pool, struct scratch);

    if (!scratch || scratch->size >= size)
        return scratch;
    heap_free(scratch->memory, scratch->size);
    scratch->memory = heap_alloc(round_up_to_power_of_two(size));
    scratch->size = scratch->memory ? round_up_to_power_of_two(size) : 0;
    if (scratch->memory)
        return scratch;
    scratch_release(scratch);
    return NULL;
}

void scratch_release(void *scratch)
{
    object_free(&pool, (struct scratch *)scratch);
}
