/*
 * Objects whose memory is never unmapped, and is only ever reused for the same type. So a thread
 * may lock one that it reached through a stale pointer, and only then check that it is the one that
 * it wanted. Any thread may call these. A zeroed pool is empty.
 */
#pragma once

#include "runtime/lock.h"

/* Each object has one of these as its member `pooled`. */
struct pool_entry {
    void *next_made;
    void *next_free;
};

struct object_pool {
    struct lock lock;
    void *_Atomic made;
    void *free;
};

void *object_pool_take(struct object_pool *pool, size_t size, size_t entry_offset);
void object_pool_put(struct object_pool *pool, void *object, struct pool_entry *entry);
void object_pool_add(struct object_pool *pool, void *object, struct pool_entry *entry);

/* A freed object as it was left, or else a zeroed one; or NULL. */
#define object_new(pool, type)                                                                     \
    ((type *)object_pool_take(pool, sizeof(type), offsetof(type, pooled)))
#define object_free(pool, object) object_pool_put(pool, object, &(object)->pooled)

/* In a forked child, whose pools start empty: takes in an object of the parent's, as in use. */
#define object_adopt(pool, object) object_pool_add(pool, object, &(object)->pooled)

/* Walks every object ever made, the free ones too. It needs no lock. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define FOR_EACH_OBJECT(pool, type, object)                                                        \
    for (type *object = (pool)->made; object; object = object->pooled.next_made)
/* NOLINTEND(bugprone-macro-parentheses) */
