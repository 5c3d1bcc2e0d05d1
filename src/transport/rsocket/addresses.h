/*
 * This host's IP addresses that rdma_cm can use, and their devices. An id stays bound to each
 * address, so that the removal of any device that librdmacm has opened is heard of.
 *
 * All this is the worker thread's. Another may read the addresses under addresses_lock.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "runtime/own_fd.h"
#include "transport/rdma/rdma_core.h"
#include "util/address.h"

struct cm_device {
    struct ibv_context *context;
    _Atomic bool removed;
    unsigned users; /* each of its addresses is one */
    struct own_fd commands;
    struct own_fd events;
    struct cm_device *next;
};

struct rdma_address {
    struct rdma_cm_id *id;
    struct cm_device *device;
    struct endpoint endpoint;
    bool allowed; /* by SHUNT_DEVICE */
    struct rdma_address *next;
};

/* Loads librdmacm, which opens no device yet. */
enum reason addresses_prepare(void);

/* Brings the addresses up to date, now and then. REASON_NONE if any serves. */
enum reason addresses_probe(void);
bool address_serves(const struct rdma_address *address);
struct rdma_address *addresses_first(void);
void addresses_lock(void);
void addresses_unlock(void);

/* A removed device is closed when its last user has released it. */
void cm_device_release(struct cm_device *device);
