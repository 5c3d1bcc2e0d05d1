/*
 * The devices that this process may use for verbs. Each is opened only when a link chooses it, and
 * its events then keep its ports up to date. A forked child starts with none, and opens its own.
 *
 * All this is the worker thread's.
 */
#pragma once

#include "adapter/provider.h"
#include "runtime/service.h"
#include "transport/rdma/rdma_core.h"
#include "transport/verbs/port.h"

enum { DEVICE_PORTS_MAX = 4, NODES_MAX = 64 };

struct device {
    struct ibv_device listed;    /* a copy, for its names */
    unsigned place;              /* among the host's devices, by name */
    struct ibv_context *context; /* NULL until it is opened */
    struct ibv_device_attr limits;
    const struct provider *provider;
    bool is_suspect;     /* it has refused a probe's request, so it gets the plainest verbs */
    struct arena *arena; /* the one that its links share, or NULL */
    uint64_t retry_at;   /* after it could not be opened */
    int node;
    uint8_t distances[NODES_MAX]; /* from its node to each, or 0 if unknown */
    struct port ports[DEVICE_PORTS_MAX];
    unsigned holders; /* the list of devices is one */
    struct own_fd commands;
    struct own_fd events;
    struct task closed;
    struct device *next;
};

/* Brings the ports up to date, now and then. REASON_NONE if there is one. */
enum reason devices_probe(bool opens_all);

/* Does nothing if it is open. After a failure, its ports are withdrawn for a while. */
enum reason device_open(struct device *device);

/* A link has failed, perhaps by a change of which no event tells, such as a smaller MTU. */
void devices_doubt(void);

/* In the units of ACPI, where 10 is the node itself. */
uint8_t device_distance(const struct device *device, int node);

/* A device that has gone is closed when its last holder has released it. */
void device_acquire(struct device *device);
void device_release(struct device *device);
