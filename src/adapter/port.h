/* What one port of an RDMA device is like, and where it can be reached. Nothing here has state. */
#pragma once

#include <ifaddrs.h>
#include <infiniband/verbs.h>

#include "util/address.h"

enum { PORT_ADDRESSES_MAX = 8, FULL_MEMBER = 0x8000 };

/* These numbers pass between peers. */
enum fabric { FABRIC_ROCE_V2, FABRIC_ROCE_V1, FABRIC_INFINIBAND };

/* A RoCE port has one for each of its IP addresses, and an InfiniBand port for each partition. */
struct port_address {
    struct subnet gid; /* on RoCE, it is an IP address */
    uint8_t gid_index;
    uint16_t lid;
    uint16_t partition;
    uint16_t partition_index;
    unsigned interface;
};

struct port_description {
    bool is_active;
    enum fabric fabric;
    uint32_t megabits;
    uint8_t traffic_class;  /* the one that this host's RDMA is set to use */
    unsigned address_count; /* 0 unless it is active */
    struct port_address addresses[PORT_ADDRESSES_MAX];

    /* Only an open device tells these. */
    enum ibv_mtu mtu;
    bool needs_global_route; /* an InfiniBand virtual function is found by its GID */
};

/* The library and the command each read sysfs in their own way. */
struct port_source {
    const struct ibv_device *device;
    const struct ifaddrs *interfaces;
    unsigned partition; /* the only one to list, or 0 */
    bool (*read_text)(const char *path, char *text, size_t size);
};

/* From sysfs alone, so the device need not be open. */
void port_describe(const struct port_source *source, unsigned number,
                   struct port_description *port);

/* Adds what only the open device tells. */
void port_refine(struct port_description *port, const struct ibv_port_attr *attributes);

/* The device's NUMA node, or -1. */
int port_node(const struct port_source *source);

/* libibverbs would wait five seconds for such a device before it gave up. */
bool device_is_forbidden(const struct ibv_device *device);

static inline unsigned mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}
