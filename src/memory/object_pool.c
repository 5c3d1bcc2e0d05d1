#include "memory/object_pool.h"

#include "memory/heap.h"

static struct pool_entry *entry_of(void *object, size_t entry_offset)
{
    return (void *)((char *)object + entry_offset);
}

void *object_pool_take(struct object_pool *pool, size_t size, size_t entry_offset)
{
    lock_take(&pool->lock);
    void *object = pool->free;
    if (object)
        pool->free = entry_of(object, entry_offset)->next_free;
    lock_release(&pool->lock);
    if (object)
        return object;

    object = heap_alloc(size);
    if (object)
        object_pool_add(pool, object, entry_of(object, entry_offset));
    return object;
}

void object_pool_put(struct object_pool *pool, void *object, struct pool_entry *entry)
{
    lock_take(&pool->lock);
    entry->next_free = pool->free;
    pool->free = object;
    lock_release(&pool->lock);
}

void object_pool_add(struct object_pool *pool, void *object, struct pool_entry *entry)
{
    lock_take(&pool->lock);
    entry->next_made = pool->made;
    pool->made = object; /* pairs with the load in FOR_EACH_OBJECT, which follows `next_made` */
    lock_release(&pool->lock);
}
