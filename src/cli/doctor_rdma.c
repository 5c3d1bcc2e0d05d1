/* The doctor's RDMA checks. rdma-core is opened here, so that the command starts without it. */
#include <dlfcn.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <string.h>
#include <unistd.h>

#include "base/library.h"
#include "base/settings.h"
#include "cli/doctor.h"

#define VERBS_CALLS(X)                                                                             \
    X(ibv_get_device_list)                                                                         \
    X(ibv_free_device_list)                                                                        \
    X(ibv_open_device)                                                                             \
    X(ibv_close_device)                                                                            \
    X(ibv_query_device)                                                                            \
    X(ibv_query_port)                                                                              \
    X(ibv_port_state_str)

#define CM_CALLS(X)                                                                                \
    X(rdma_create_event_channel)                                                                   \
    X(rdma_destroy_event_channel)                                                                  \
    X(rdma_create_id)                                                                              \
    X(rdma_destroy_id)                                                                             \
    X(rdma_bind_addr)

#undef ibv_query_port /* the macro's inline function calls the library directly */

static struct {
    VERBS_CALLS(LIBRARY_FUNCTION)
    CM_CALLS(LIBRARY_FUNCTION)
} calls;

static bool check_rdma_core(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    bool loaded = library;

#define X(name) loaded = loaded && (calls.name = dlsym(library, #name));
    VERBS_CALLS(X)
    loaded = loaded && (library = dlopen("librdmacm.so.1", RTLD_NOW));
    CM_CALLS(X)
#undef X
    if (loaded)
        finding(VERDICT_OK, "rdma-core", NULL, "libibverbs.so.1 and librdmacm.so.1 load");
    else
        finding(VERDICT_FAIL, "rdma-core", "install libibverbs1, librdmacm1 and ibverbs-providers",
                "%s", dlerror());
    return loaded;
}

static bool is_chosen(const struct ibv_device *device)
{
    return !settings.device[0] || strcmp(settings.device, device->name) == 0;
}

static const char *fabric_of(const struct ibv_device *device, const struct ibv_port_attr *port)
{
    if (device->transport_type == IBV_TRANSPORT_IWARP)
        return "iWARP";
    return port->link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand";
}

static bool check_port(struct ibv_context *context, unsigned number)
{
    const struct ibv_device *device = context->device;
    struct ibv_port_attr port = {0};

    if (calls.ibv_query_port(context, number, (void *)&port) != 0) {
        finding(VERDICT_WARN, "port", "look in `dmesg` for the driver's errors",
                "%s port %u cannot be queried: %m", device->name, number);
        return false;
    }
    if (port.state == IBV_PORT_ACTIVE) {
        finding(VERDICT_OK, "port", NULL, "%s port %u is active (%s, MTU %u)", device->name, number,
                fabric_of(device, &port), 128U << port.active_mtu);
        return true;
    }
    finding(VERDICT_WARN, "port",
            port.state == IBV_PORT_INIT ? "start a subnet manager, such as opensm"
                                        : "check its cable, and that its interface is up",
            "%s port %u is %s", device->name, number, calls.ibv_port_state_str(port.state));
    return false;
}

/* Returns its number of active ports. */
static unsigned check_device(struct ibv_device *device)
{
    struct ibv_context *context = calls.ibv_open_device(device);
    struct ibv_device_attr attributes = {0};
    unsigned active = 0;

    if (!context) {
        finding(VERDICT_WARN, "device", "give this user, or this container, /dev/infiniband",
                "%s cannot be opened: %m", device->name);
        return 0;
    }
    calls.ibv_query_device(context, &attributes);
    for (unsigned port = 1; port <= attributes.phys_port_cnt; port++)
        active += check_port(context, port);
    calls.ibv_close_device(context);
    return active;
}

static bool check_devices(void)
{
    int count = 0;
    struct ibv_device **devices = calls.ibv_get_device_list(&count);
    unsigned chosen = 0;
    unsigned active = 0;

    for (int i = 0; devices && i < count; i++) {
        if (is_chosen(devices[i])) {
            chosen++;
            active += check_device(devices[i]);
        }
    }
    if (!devices || count <= 0)
        finding(VERDICT_FAIL, "device",
                "load the adapter's driver and ib_uverbs, and install ibverbs-providers; or, to "
                "use one host only, set SHUNT_TRANSPORTS=shm",
                "there is no RDMA device");
    else if (chosen == 0)
        finding(VERDICT_FAIL, "device", "set SHUNT_DEVICE to a name that `rdma link` lists",
                "there is no device named %s, though there is %s", settings.device,
                devices[0]->name);
    else if (active == 0)
        finding(VERDICT_FAIL, "device", "mend one of the ports above", "no port is active");
    if (devices)
        calls.ibv_free_device_list(devices);
    return active > 0;
}

/* Whether this host has `address` on a chosen device. Loopback binds, but to none in particular. */
static bool is_on_device(struct rdma_event_channel *channel, struct sockaddr *address)
{
    struct endpoint endpoint;
    struct rdma_cm_id *id;

    if (!address || !endpoint_from_sockaddr(&endpoint, address) ||
        endpoint_is_loopback(&endpoint) ||
        calls.rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0)
        return false;

    bool found =
        calls.rdma_bind_addr(id, address) == 0 && id->verbs && is_chosen(id->verbs->device);

    calls.rdma_destroy_id(id);
    return found;
}

static const char *address_text(const struct sockaddr *address, char text[NI_MAXHOST])
{
    if (getnameinfo(address, sizeof(union socket_address), text, NI_MAXHOST, NULL, 0,
                    NI_NUMERICHOST) != 0)
        return "an unknown address";
    return text;
}

static bool check_addresses(struct rdma_event_channel *channel)
{
    struct ifaddrs *interfaces = NULL;
    char text[NI_MAXHOST];
    bool found = false;

    getifaddrs(&interfaces);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        const struct sockaddr_in6 *v6 = (const void *)each->ifa_addr;
        bool link_local =
            v6 && v6->sin6_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr);

        if (link_local || !(each->ifa_flags & IFF_UP) || !is_on_device(channel, each->ifa_addr))
            continue;
        finding(VERDICT_OK, "address", NULL, "%s on %s reaches RDMA",
                address_text(each->ifa_addr, text), each->ifa_name);
        found = true;
    }
    freeifaddrs(interfaces);
    if (!found)
        finding(VERDICT_FAIL, "address",
                "give the device's interface (IPoIB on InfiniBand) an address",
                "no IP address belongs to an RDMA device");
    return found;
}

static bool is_loopback(const struct sockaddr *address)
{
    struct endpoint endpoint;

    return endpoint_from_sockaddr(&endpoint, address) && endpoint_is_loopback(&endpoint);
}

static void check_hostname(struct rdma_event_channel *channel)
{
    const char *remedy = "map it to this host's address in /etc/hosts or the DNS";
    char name[HOST_NAME_MAX + 1] = "";
    char text[NI_MAXHOST];
    struct addrinfo *addresses;

    gethostname(name, sizeof name - 1);

    int error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);

    if (error || !addresses) {
        finding(VERDICT_WARN, "hostname", remedy, "%s does not resolve: %s", name,
                gai_strerror(error));
        return;
    }

    const struct addrinfo *rdma = addresses;

    while (rdma && !is_on_device(channel, rdma->ai_addr))
        rdma = rdma->ai_next;
    if (rdma)
        finding(VERDICT_OK, "hostname", NULL, "%s is %s, on an RDMA interface", name,
                address_text(rdma->ai_addr, text));
    else if (is_loopback(addresses->ai_addr))
        finding(VERDICT_WARN, "hostname", remedy, "%s is %s, which other hosts cannot reach", name,
                address_text(addresses->ai_addr, text));
    else
        finding(VERDICT_OK, "hostname", NULL,
                "%s is %s, not on an RDMA interface: peers are told the RDMA address instead", name,
                address_text(addresses->ai_addr, text));
    freeaddrinfo(addresses);
}

void check_rdma(void)
{
    if (!check_rdma_core() || !check_devices()) {
        finding(VERDICT_SKIP, "hostname", NULL, "there is no RDMA interface for it to reach");
        return;
    }

    struct rdma_event_channel *channel = calls.rdma_create_event_channel();

    if (!channel) {
        finding(VERDICT_FAIL, "rdma_cm",
                "run `modprobe rdma_ucm`, and give this user /dev/infiniband/rdma_cm",
                "the connection manager cannot be opened: %m");
        return;
    }
    if (check_addresses(channel))
        check_hostname(channel);
    calls.rdma_destroy_event_channel(channel);
}
