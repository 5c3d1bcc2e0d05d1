/* The doctor's RDMA checks: the devices, and then the addresses at which peers reach them. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/rdma.h"
#include "config/settings.h"
#include "runtime/library.h"

#define CM_CALLS(X)                                                                                \
    X(rdma_create_event_channel)                                                                   \
    X(rdma_destroy_event_channel)                                                                  \
    X(rdma_create_id)                                                                              \
    X(rdma_destroy_id)                                                                             \
    X(rdma_bind_addr)

enum { ADDRESSES_MAX = FOUND_PORTS_MAX * PORT_ADDRESSES_MAX };

static struct {
    CM_CALLS(LIBRARY_FUNCTION)
} calls;

struct found_ports found_ports;

/* The IP addresses that reach RDMA. */
static struct {
    unsigned count;
    struct endpoint each[ADDRESSES_MAX];
} addresses;

static const char *address_text(const struct endpoint *endpoint, char text[INET6_ADDRSTRLEN])
{
    union socket_address address;

    endpoint_to_sockaddr(endpoint, &address);
    if (endpoint_is_v4(endpoint))
        return inet_ntop(AF_INET, &address.v4.sin_addr, text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, &address.v6.sin6_addr, text, INET6_ADDRSTRLEN);
}

static void add_address(const struct endpoint *endpoint, const char *device, unsigned port)
{
    char text[INET6_ADDRSTRLEN];

    if (addresses.count < ADDRESSES_MAX)
        addresses.each[addresses.count++] = *endpoint;
    finding(VERDICT_OK, "address", NULL, "%s reaches %s port %u%s", address_text(endpoint, text),
            device, port,
            settings_allow_routing_to(endpoint)
                ? ""
                : "; it is public, so peers on other subnets need it in SHUNT_SUBNETS");
}

/* Returns whether verbs can use any port. */
static bool list_verbs_addresses(const struct found_ports *ports)
{
    bool any = false;

    for (const struct found_port *port = ports->each; port < ports->each + ports->count; port++) {
        const struct port_description *description = &port->description;

        for (unsigned i = 0; port_serves_verbs(port) && i < description->address_count; i++) {
            const struct port_address *address = &description->addresses[i];
            struct endpoint endpoint = subnet_address(&address->gid);

            if (description->fabric == FABRIC_INFINIBAND)
                finding(VERDICT_OK, "address", NULL, "LID %u in partition %#x reaches %s port %u",
                        address->lid, address->partition, port->device, port->number);
            else
                add_address(&endpoint, port->device, port->number);
            any = true;
        }
    }
    return any;
}

static struct rdma_event_channel *open_connection_manager(void)
{
    void *library = dlopen("librdmacm.so.1", RTLD_NOW);
    bool loaded = library;

#define X(name) loaded = loaded && (calls.name = dlsym(library, #name));
    CM_CALLS(X)
#undef X
    struct rdma_event_channel *channel = loaded ? calls.rdma_create_event_channel() : NULL;

    if (!loaded)
        finding(VERDICT_FAIL, "rdma_cm", "install librdmacm1", "%s", dlerror());
    else if (!channel)
        finding(VERDICT_FAIL, "rdma_cm",
                "run `modprobe rdma_ucm`, and give this user /dev/infiniband/rdma_cm",
                "the connection manager cannot be opened: %m");
    return channel;
}

/* Loopback binds too, but to no device in particular. */
static void try_binding(struct rdma_event_channel *channel, const struct endpoint *endpoint)
{
    union socket_address address;
    struct rdma_cm_id *id;

    if (endpoint_is_loopback(endpoint) || endpoint_is_link_local(endpoint) ||
        calls.rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0)
        return;
    endpoint_to_sockaddr(endpoint, &address);
    if (calls.rdma_bind_addr(id, &address.any) == 0 && id->verbs &&
        settings_allow_port(id->verbs->device->name, id->port_num))
        add_address(endpoint, id->verbs->device->name, id->port_num);
    calls.rdma_destroy_id(id);
}

static bool list_rsocket_addresses(void)
{
    struct rdma_event_channel *channel = open_connection_manager();
    struct ifaddrs *interfaces = NULL;

    if (!channel)
        return false;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct subnet subnet;

        if (subnet_of_interface(&subnet, each)) {
            struct endpoint endpoint = subnet_address(&subnet);

            try_binding(channel, &endpoint);
        }
    }
    freeifaddrs(interfaces);
    calls.rdma_destroy_event_channel(channel);
    return addresses.count > 0;
}

static bool reaches_rdma(const struct endpoint *endpoint)
{
    for (unsigned i = 0; i < addresses.count; i++)
        if (endpoint_same_address(&addresses.each[i], endpoint))
            return true;
    return false;
}

static void check_hostname(void)
{
    const char *remedy = "map it to this host's address in /etc/hosts or the DNS";
    char name[HOST_NAME_MAX + 1] = "";
    char text[INET6_ADDRSTRLEN];
    struct addrinfo *resolved;
    struct endpoint endpoint = {0};

    gethostname(name, sizeof name - 1);

    int error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &resolved);

    if (error || !resolved) {
        finding(VERDICT_WARN, "hostname", remedy, "%s does not resolve: %s", name,
                gai_strerror(error));
        return;
    }

    const struct addrinfo *rdma = resolved;

    while (rdma && !(endpoint_from_sockaddr(&endpoint, rdma->ai_addr) && reaches_rdma(&endpoint)))
        rdma = rdma->ai_next;
    endpoint_from_sockaddr(&endpoint, (rdma ? rdma : resolved)->ai_addr);
    address_text(&endpoint, text);
    if (rdma)
        finding(VERDICT_OK, "hostname", NULL, "%s is %s, on an RDMA interface", name, text);
    else if (endpoint_is_loopback(&endpoint))
        finding(VERDICT_WARN, "hostname", remedy, "%s is %s, which other hosts cannot reach", name,
                text);
    else
        finding(VERDICT_OK, "hostname", NULL,
                "%s is %s, not on an RDMA interface: peers are told the RDMA address instead", name,
                text);
    freeaddrinfo(resolved);
}

static void check_reach(struct found_ports *ports)
{
    if (!check_devices(ports)) {
        finding(VERDICT_SKIP, "hostname", NULL, "there is no RDMA interface for it to reach");
        return;
    }

    bool by_verbs = settings_allow_transport(SHUNT_PATH_VERBS) && list_verbs_addresses(ports);

    if (!by_verbs && !(settings_allow_transport(SHUNT_PATH_RSOCKET) && list_rsocket_addresses())) {
        finding(VERDICT_FAIL, "address",
                "give the device's interface an address; iWARP also needs rsocket in "
                "SHUNT_TRANSPORTS",
                "no IP address belongs to an RDMA device that can be used");
        return;
    }
    check_choice(ports, by_verbs);
    check_hostname();
}

void check_rdma(void)
{
    check_reach(&found_ports);
    check_memory(&found_ports);
}
