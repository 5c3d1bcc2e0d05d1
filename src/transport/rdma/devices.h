/*
 * This host's RDMA devices and their IP addresses, and the events of rdma_cm. An id stays bound to
 * each address, so that the removal of any device that was opened is heard of.
 * The service thread's alone.
 */
#pragma once

#include "base/address.h"
#include "base/own_fd.h"
#include "transport/rdma/rdma_core.h"

struct device {
    struct ibv_context *context;
    struct ibv_device_attr limits;
    int node;
    bool allowed; /* by SHUNT_DEVICE */
    bool has_immediate_data;
    bool removed;
    unsigned users;
    struct own_fd commands;
    struct own_fd events;
    struct device *next;
};

/* An id's context. The event has been acknowledged, so its pointers are stale, but for the ids. */
struct cm_client {
    void (*take_event)(struct cm_client *client, const struct rdma_cm_event *event);
};

struct rdma_address {
    struct cm_client client;
    struct rdma_cm_id *id;
    struct device *device;
    struct endpoint endpoint; /* with the port of `id` */
    bool listening;
    struct rdma_address *next;
};

enum { TOKEN_SIZE = 16 };

/* Brings the addresses up to date, now and then. REASON_NONE if any device serves. */
enum reason devices_probe(bool need_immediate_data);
bool device_serves(const struct device *device, bool need_immediate_data);
struct rdma_address *devices_first_address(void);

/* `on_request` must take over the id, or return false to have it rejected. */
bool devices_listen(struct rdma_address *address,
                    bool (*on_request)(struct rdma_cm_id *id, const uint8_t token[TOKEN_SIZE]));

struct rdma_cm_id *devices_create_id(struct cm_client *client);

/* A removed device is let go of when its last user has. */
struct device *device_acquire(struct ibv_context *context);
void device_release(struct device *device);
