/* Places memory on a NUMA node. Without libnuma, or with one node, these do nothing. */
#pragma once

#include <stddef.h>

enum { NODE_ANY = -1 };

/* On the service thread, before the first pool is used. */
void placement_init(void);

/* The node that the calling thread runs on. */
int placement_current_node(void);

/* Call before the memory is first touched. A full node is no error: pages go elsewhere. */
void placement_prefer(void *memory, size_t size, int node);
