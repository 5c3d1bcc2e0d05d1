#include "adapter/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

enum {
    GIDS_MAX = 256, /* a queue pair names its GID in one byte */
    PARTITIONS_MAX = 16,
    SUBNET_PREFIX_BITS = 64,
    TEXT_SIZE = 64,
};

/* Both are given as a single bit. */
static uint32_t megabits_of(const struct ibv_port_attr *port)
{
    static const uint32_t lanes[] = {1, 4, 8, 12, 2};
    static const uint32_t speeds[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned width = (unsigned)__builtin_ffs(port->active_width);
    unsigned speed = (unsigned)__builtin_ffs(port->active_speed);

    return width && width <= COUNT_OF(lanes) && speed ? lanes[width - 1] * speeds[speed - 1] : 0;
}

static bool read_entry(const struct port_source *source, unsigned port, const char *table,
                       unsigned index, char text[TEXT_SIZE])
{
    char path[IBV_SYSFS_PATH_MAX + TEXT_SIZE];

    snprintf(path, sizeof path, "%s/ports/%u/%s/%u", source->context->device->ibdev_path, port,
             table, index);
    if (!source->read_text(path, text, TEXT_SIZE))
        return false;
    text[strcspn(text, "\n")] = '\0';
    return true;
}

static bool read_gid(const struct port_source *source, unsigned port, unsigned index,
                     struct port_address *address)
{
    char text[TEXT_SIZE];

    *address = (struct port_address){.gid_index = (uint8_t)index};
    return read_entry(source, port, "gids", index, text) &&
           inet_pton(AF_INET6, text, address->gid.address) == 1;
}

/* A label such as eth0:1 names an address of eth0. */
static unsigned index_of(const struct port_source *source, const char *label)
{
    size_t length = strcspn(label, ":");

    for (const struct ifaddrs *entry = source->interfaces; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET &&
            strncmp(entry->ifa_name, label, length) == 0 && !entry->ifa_name[length])
            return (unsigned)((const struct sockaddr_ll *)(void *)entry->ifa_addr)->sll_ifindex;
    return 0;
}

/* The table also has the addresses of other network namespaces. */
static bool find_interface(const struct port_source *source, struct port_address *address)
{
    struct endpoint wanted = subnet_address(&address->gid);

    if (endpoint_is_link_local(&wanted))
        return false;
    for (const struct ifaddrs *entry = source->interfaces; entry; entry = entry->ifa_next) {
        struct subnet subnet;

        if (subnet_of_interface(&subnet, entry) &&
            memcmp(subnet.address, wanted.address, sizeof wanted.address) == 0) {
            address->gid = subnet;
            address->interface = index_of(source, entry->ifa_name);
            return true;
        }
    }
    return false;
}

static void list_gids(const struct port_source *source, unsigned number, int length,
                      enum fabric fabric, struct port_description *port)
{
    const char *wanted = fabric == FABRIC_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1";
    unsigned end = (unsigned)min_u64((unsigned)length, GIDS_MAX);

    /* Addresses that are removed leave gaps, of any length. */
    for (unsigned index = 0; index < end; index++) {
        struct port_address address;
        char type[TEXT_SIZE];

        if (read_entry(source, number, "gid_attrs/types", index, type) &&
            strcmp(type, wanted) == 0 && port->address_count < PORT_ADDRESSES_MAX &&
            read_gid(source, number, index, &address) && find_interface(source, &address)) {
            port->fabric = fabric;
            port->addresses[port->address_count++] = address;
        }
    }
}

static void list_partitions(const struct port_source *source, unsigned number,
                            const struct ibv_port_attr *attributes, struct port_description *port)
{
    unsigned end = (unsigned)min_u64(attributes->pkey_tbl_len, PARTITIONS_MAX);
    struct port_address address;

    if (!read_gid(source, number, 0, &address))
        return;
    address.gid.bits = SUBNET_PREFIX_BITS;
    address.lid = attributes->lid;
    for (unsigned index = 0; index < end && port->address_count < PORT_ADDRESSES_MAX; index++) {
        __be16 key = 0;

        source->query_pkey(source->context, (uint8_t)number, (int)index, &key);
        address.partition = ntohs(key);
        address.partition_index = (uint16_t)index;
        if (address.partition & ~FULL_MEMBER)
            port->addresses[port->address_count++] = address;
    }
}

bool port_describe(const struct port_source *source, unsigned number, struct port_description *port)
{
    struct ibv_port_attr attributes = {0};
    int error = source->query_port(source->context, (uint8_t)number, (void *)&attributes);

    if (error) {
        errno = error;
        return false;
    }
    *port = (struct port_description){
        .state = attributes.state,
        .fabric =
            attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? FABRIC_ROCE_V2 : FABRIC_INFINIBAND,
        .mtu = attributes.active_mtu,
        .megabits = megabits_of(&attributes),
        .needs_global_route = attributes.flags & IBV_QPF_GRH_REQUIRED,
    };
    if (port->state != IBV_PORT_ACTIVE)
        return true;
    if (port->fabric == FABRIC_INFINIBAND) {
        list_partitions(source, number, &attributes, port);
        return true;
    }
    list_gids(source, number, attributes.gid_tbl_len, FABRIC_ROCE_V2, port);
    if (!port->address_count)
        list_gids(source, number, attributes.gid_tbl_len, FABRIC_ROCE_V1, port);
    return true;
}

int port_node(const struct port_source *source)
{
    char path[IBV_SYSFS_PATH_MAX + TEXT_SIZE];
    char text[TEXT_SIZE];

    snprintf(path, sizeof path, "%s/device/numa_node", source->context->device->ibdev_path);
    return source->read_text(path, text, sizeof text) ? (int)strtol(text, NULL, 10) : -1;
}
