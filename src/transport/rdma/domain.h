/*
 * A protection domain for one peer on one device, with the pool whose slabs are registered in it.
 * The service thread opens and closes it.
 */
#pragma once

#include "pool/pool.h"
#include "transport/rdma/devices.h"

struct domain {
    struct pool pool;
    struct device *device;
    struct ibv_pd *pd; /* NULL once the device is let go of; changed under the pool's lock */
    unsigned working;  /* links that use the device */
    unsigned links;    /* links that use the memory, which outlives that */
    struct domain *next;
};

/* Finds in `*list`, or makes, the domain for a link. */
enum reason domain_join(struct domain **list, struct ibv_context *context, struct domain **domain);

/* In this order: the link's queue pair is gone, and its channels are. */
void domain_stop(struct domain *domain);
void domain_leave(struct domain **list, struct domain *domain);
