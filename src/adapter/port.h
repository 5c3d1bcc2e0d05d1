/* What one port of an RDMA device is like, and where it can be reached. Nothing here has state. */
#pragma once

#include <ifaddrs.h>
#include <infiniband/verbs.h>

#include "util/address.h"

enum { PORT_ADDRESSES_MAX = 8, FULL_MEMBER = 0x8000 };
enum { SOFT_ROCE_VENDOR = 0xffffff, SOFT_IWARP_VENDOR = 0x626d74 };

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
    enum ibv_port_state state;
    enum fabric fabric;
    enum ibv_mtu mtu;
    uint32_t megabits;
    bool needs_global_route; /* an InfiniBand virtual function is found by its GID */
    unsigned address_count;  /* 0 unless it is active */
    struct port_address addresses[PORT_ADDRESSES_MAX];
};

/* The library and the command each reach libibverbs and sysfs in their own way. */
struct port_source {
    struct ibv_context *context;
    const struct ifaddrs *interfaces;
    int (*query_port)(struct ibv_context *, uint8_t, struct _compat_ibv_port_attr *);
    int (*query_pkey)(struct ibv_context *, uint8_t, int, __be16 *);
    bool (*read_text)(const char *path, char *text, size_t size);
};

/* False, with errno set, if the device does not answer. */
bool port_describe(const struct port_source *source, unsigned number,
                   struct port_description *port);

/* The device's NUMA node, or -1. */
int port_node(const struct port_source *source);

static inline unsigned mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}
