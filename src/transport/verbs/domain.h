/*
 * A protection domain for one peer on one device, with the pool whose slabs are registered in it.
 * It is the worker's, except for the pool and domain_leave.
 */
#pragma once

#include "memory/pool.h"
#include "transport/verbs/device.h"

struct domain {
    struct pool pool;
    struct device *device;
    struct ibv_pd *pd; /* NULL once no link uses the device */
    struct slab *registered;
    unsigned working;       /* links that use the device */
    _Atomic unsigned links; /* links that use the memory, which outlives that */
    struct domain *next;
};

/* Finds in `*list`, or makes, the domain for a link, which holds the device. */
enum reason domain_join(struct domain **list, struct device *device, struct domain **domain);

/* The link's queue pair is gone. */
void domain_stop(struct domain **list, struct domain *domain);

/* After that, on the service thread: the link's lanes are gone too. */
void domain_leave(struct domain *domain);
