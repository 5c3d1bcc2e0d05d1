/* Places memory on a NUMA node. Without libnuma, or with one node, nothing is placed. */
#pragma once

#include "util/compiler.h"

#define HUGE_PAGE (2 * MIB)

enum { NODE_ANY = -1 };

/* On one of Shunt's own threads, before the first pool is used. */
void placement_init(void);

/* The node that the calling thread runs on. It needs no libnuma. */
int placement_current_node(void);

/* Call before the memory is first touched. A full node is no error: pages go elsewhere. */
void placement_prefer(void *memory, size_t size, int node);

/* Memory of this process's own on that node, which a forked child does not get; or NULL. */
char *placement_map(size_t size, int node);
