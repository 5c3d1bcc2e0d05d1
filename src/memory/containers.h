/* uthash and utlist, on Shunt's heap. A failed HASH_ADD leaves the item's `hh.tbl` NULL. */
#pragma once

#include "memory/heap.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) heap_alloc(size)
#define uthash_free(memory, size) heap_free(memory, size)

#include <uthash.h>
#include <utlist.h>
