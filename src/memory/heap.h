/*
 * Shunt's own small allocator. send and close may be called from a signal handler that interrupted
 * malloc, so the library cannot use it. Any thread may call these.
 */
#pragma once

#include <stddef.h>

/* Zeroed memory, or NULL. Sizes of a cache line or more are aligned to one. */
void *heap_alloc(size_t size);
void heap_free(void *memory, size_t size);

/* Moves `memory` to a larger block. On failure it returns NULL and keeps the old one. */
void *heap_grow(void *memory, size_t old_size, size_t size);

#define heap_new(type) ((type *)heap_alloc(sizeof(type)))
#define heap_delete(object) heap_free(object, sizeof *(object))
