#include "memory/heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/lock.h"
#include "runtime/real.h"

#if defined(__SANITIZE_ADDRESS__) || defined(SHUNT_FUZZING)

/* Let the sanitizer see every object. */
void *heap_alloc(size_t size)
{
    void *memory = NULL;

    return posix_memalign(&memory, CACHE_LINE, size) == 0 ? memset(memory, 0, size) : NULL;
}

void heap_free(void *memory, size_t size)
{
    (void)size;
    free(memory);
}

#else

#define LARGEST_CLASS (8 * KIB)
#define BLOCK_SIZE (128 * KIB)

struct free_object {
    struct free_object *next;
};

static PER_PROCESS struct {
    struct lock lock;
    struct free_object *free[LARGEST_CLASS / CACHE_LINE + 1];
    char *unused;
    size_t unused_size;
} heap;

static size_t lines_for(size_t size)
{
    return (size + CACHE_LINE - 1) / CACHE_LINE;
}

static void *carve(size_t size)
{
    if (heap.unused_size < size) {
        heap.unused = sys_map(BLOCK_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        heap.unused_size = heap.unused ? BLOCK_SIZE : 0;
        if (!heap.unused)
            return NULL;
    }
    heap.unused_size -= size;
    heap.unused += size;
    return heap.unused - size;
}

void *heap_alloc(size_t size)
{
    if (size > LARGEST_CLASS)
        return sys_map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    size_t lines = lines_for(size);

    lock_take(&heap.lock);
    struct free_object *object = heap.free[lines];
    if (object)
        heap.free[lines] = object->next;
    else
        object = carve(lines * CACHE_LINE);
    lock_release(&heap.lock);
    return object ? memset(object, 0, size) : NULL;
}

void heap_free(void *memory, size_t size)
{
    struct free_object *object = memory;

    if (!object)
        return;
    if (size > LARGEST_CLASS) {
        munmap(memory, size);
        return;
    }
    lock_take(&heap.lock);
    object->next = heap.free[lines_for(size)];
    heap.free[lines_for(size)] = object;
    lock_release(&heap.lock);
}

#endif

void *heap_grow(void *memory, size_t old_size, size_t size)
{
    void *larger = heap_alloc(size);

    if (larger && memory) {
        memcpy(larger, memory, old_size);
        heap_free(memory, old_size);
    }
    return larger;
}
