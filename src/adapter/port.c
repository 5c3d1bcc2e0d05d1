#include "adapter/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netpacket/packet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/compiler.h"

enum {
    GIDS_MAX = 256, /* a queue pair names its GID in one byte */
    PARTITIONS_MAX = 128,
    SUBNET_PREFIX_BITS = 64,
    TEXT_SIZE = 64,
    USUAL_TRAFFIC_CLASS = 106, /* DSCP 26 with ECN, which lossless fabrics protect by custom */
};

/* Leaves `text` empty if the file cannot be read. */
__attribute__((format(printf, 3, 4))) static bool
read_line(const struct port_source *source, char text[TEXT_SIZE], const char *format, ...)
{
    char path[IBV_SYSFS_PATH_MAX + 2 * TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (!source->read_text(path, text, TEXT_SIZE))
        *text = '\0';
    text[strcspn(text, "\n")] = '\0';
    return *text;
}

static bool read_file(const struct port_source *source, unsigned port, const char *name,
                      char text[TEXT_SIZE])
{
    return read_line(source, text, "%s/ports/%u/%s", source->device->ibdev_path, port, name);
}

static bool read_entry(const struct port_source *source, unsigned port, const char *table,
                       unsigned index, char text[TEXT_SIZE])
{
    return read_line(source, text, "%s/ports/%u/%s/%u", source->device->ibdev_path, port, table,
                     index);
}

/* It reads "2.5 Gb/sec (1X SDR)", and strtod would go by the program's locale. */
static uint32_t read_megabits(const struct port_source *source, unsigned port)
{
    char text[TEXT_SIZE];
    char *rest = NULL;

    read_file(source, port, "rate", text);
    unsigned long gigabits = strtoul(text, &rest, 10);
    return (uint32_t)(1000 * gigabits + (*rest == '.' ? 500 : 0));
}

/* NVIDIA's driver has the first file, and rdma_cm the second if an operator has made it. */
static uint8_t read_traffic_class(const struct port_source *source, unsigned port)
{
    static const char global[] = "Global tclass=";
    char text[TEXT_SIZE];

    read_line(source, text, "%s/tc/%u/traffic_class", source->device->ibdev_path, port);
    if (strncmp(text, global, strlen(global)) == 0)
        return (uint8_t)strtoul(text + strlen(global), NULL, 10);
    read_line(source, text, "/sys/kernel/config/rdma_cm/%s/ports/%u/default_roce_tos",
              source->device->name, port);

    uint8_t class = (uint8_t)strtoul(text, NULL, 10);
    return class ? class : USUAL_TRAFFIC_CLASS;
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

/* The table also has the addresses of other network namespaces, which may be the same. */
static bool find_interface(const struct port_source *source, unsigned port,
                           struct port_address *address)
{
    struct endpoint wanted = subnet_address(&address->gid);
    char name[TEXT_SIZE];

    if (endpoint_is_link_local(&wanted))
        return false;
    read_entry(source, port, "gid_attrs/ndevs", address->gid_index, name);
    for (const struct ifaddrs *entry = source->interfaces; entry; entry = entry->ifa_next) {
        struct subnet subnet;

        if (subnet_of_interface(&subnet, entry) &&
            memcmp(subnet.address, wanted.address, sizeof wanted.address) == 0 &&
            (!*name || index_of(source, name) == index_of(source, entry->ifa_name))) {
            address->gid = subnet;
            address->interface = index_of(source, entry->ifa_name);
            return true;
        }
    }
    return false;
}

static void list_gids(const struct port_source *source, unsigned number, enum fabric fabric,
                      struct port_description *port)
{
    const char *wanted = fabric == FABRIC_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1";

    /* Addresses that are removed leave gaps, of any length. */
    for (unsigned index = 0; index < GIDS_MAX; index++) {
        struct port_address address;
        char type[TEXT_SIZE];

        if (read_entry(source, number, "gid_attrs/types", index, type) &&
            strcmp(type, wanted) == 0 && port->address_count < PORT_ADDRESSES_MAX &&
            read_gid(source, number, index, &address) && find_interface(source, number, &address)) {
            port->fabric = fabric;
            port->addresses[port->address_count++] = address;
        }
    }
}

static void list_partitions(const struct port_source *source, unsigned number,
                            struct port_description *port)
{
    struct port_address address;
    char text[TEXT_SIZE];

    if (!read_gid(source, number, 0, &address) || !read_file(source, number, "lid", text))
        return;
    address.gid.bits = SUBNET_PREFIX_BITS;
    address.lid = (uint16_t)strtoul(text, NULL, 16);
    for (unsigned index = 0; index < PARTITIONS_MAX && port->address_count < PORT_ADDRESSES_MAX &&
                             read_entry(source, number, "pkeys", index, text);
         index++) {
        address.partition = (uint16_t)strtoul(text, NULL, 16);
        address.partition_index = (uint16_t)index;

        unsigned partition = address.partition & ~FULL_MEMBER;
        if (partition && (!source->partition || partition == source->partition))
            port->addresses[port->address_count++] = address;
    }
}

void port_describe(const struct port_source *source, unsigned number, struct port_description *port)
{
    char text[TEXT_SIZE];

    read_file(source, number, "link_layer", text);
    *port = (struct port_description){
        .fabric = strcmp(text, "Ethernet") == 0 ? FABRIC_ROCE_V2 : FABRIC_INFINIBAND,
        .megabits = read_megabits(source, number),
        .mtu = IBV_MTU_4096,
    };
    read_file(source, number, "state", text);
    port->is_active = strtoul(text, NULL, 10) == IBV_PORT_ACTIVE;
    if (!port->is_active)
        return;
    if (port->fabric == FABRIC_INFINIBAND) {
        list_partitions(source, number, port);
        return;
    }
    port->traffic_class = read_traffic_class(source, number);
    list_gids(source, number, FABRIC_ROCE_V2, port);
    if (!port->address_count)
        list_gids(source, number, FABRIC_ROCE_V1, port);
}

void port_refine(struct port_description *port, const struct ibv_port_attr *attributes)
{
    port->mtu = attributes->active_mtu;
    port->needs_global_route = attributes->flags & IBV_QPF_GRH_REQUIRED;
}

int port_node(const struct port_source *source)
{
    char text[TEXT_SIZE];

    return read_line(source, text, "%s/device/numa_node", source->device->ibdev_path)
               ? (int)strtol(text, NULL, 10)
               : -1;
}

bool device_is_forbidden(const struct ibv_device *device)
{
    char path[IBV_SYSFS_NAME_MAX + TEXT_SIZE];

    snprintf(path, sizeof path, "/dev/infiniband/%s", device->dev_name);
    return faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) != 0 &&
           (errno == EPERM || errno == EACCES);
}
