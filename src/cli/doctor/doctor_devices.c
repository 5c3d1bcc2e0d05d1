/* The doctor's look at each device. libibverbs is opened here, so the command starts without it. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "adapter/provider.h"
#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/rdma.h"
#include "config/settings.h"
#include "runtime/library.h"

#define VERBS_CALLS(X)                                                                             \
    X(ibv_get_device_list)                                                                         \
    X(ibv_free_device_list)                                                                        \
    X(ibv_open_device)                                                                             \
    X(ibv_close_device)                                                                            \
    X(ibv_query_device)                                                                            \
    X(ibv_query_port)                                                                              \
    X(ibv_port_state_str)

static struct {
    VERBS_CALLS(LIBRARY_FUNCTION)
} calls;

static bool check_rdma_core(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    bool loaded = library;

#define X(name) loaded = loaded && (calls.name = dlsym(library, #name));
    VERBS_CALLS(X)
#undef X
    if (loaded)
        finding(VERDICT_OK, "rdma-core", NULL, "libibverbs.so.1 loads");
    else
        finding(VERDICT_FAIL, "rdma-core", "install libibverbs1 and ibverbs-providers", "%s",
                dlerror());
    return loaded;
}

bool read_sysfs(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "re");
    bool got = file && fgets(text, (int)size, file);

    if (file)
        fclose(file);
    return got;
}

bool port_serves_verbs(const struct found_port *port)
{
    return port->allowed && !port->is_iwarp && port->description.address_count;
}

char *port_text(const struct found_port *port)
{
    static const char *const fabrics[] = {"RoCE v2", "RoCE v1", "InfiniBand"};
    const struct port_description *description = &port->description;
    char node[32] = "";

    if (port->node >= 0)
        snprintf(node, sizeof node, ", NUMA node %d", port->node);
    return new_text("%s port %u (%s, %g Gbit/s, MTU %u%s)", port->device, port->number,
                    port->is_iwarp ? "iWARP" : fabrics[description->fabric],
                    description->megabits / 1000.0, mtu_bytes(description->mtu), node);
}

static void report_port(const struct found_port *port, enum ibv_port_state state)
{
    char *text = port_text(port);

    if (state == IBV_PORT_ACTIVE)
        finding(VERDICT_OK, "port", NULL, "%s is active", text);
    else
        finding(VERDICT_WARN, "port",
                state == IBV_PORT_INIT ? "start a subnet manager, such as opensm"
                                       : "check its cable, and that its interface is up",
                "%s port %u is %s", port->device, port->number, calls.ibv_port_state_str(state));
    free(text);
}

static void check_port(const struct port_source *source, struct ibv_context *context,
                       unsigned number, uint32_t vendor, struct found_ports *ports)
{
    const struct ibv_device *device = source->device;
    struct ibv_port_attr attributes = {0};
    struct found_port port = {
        .number = number,
        .node = port_node(source),
        .vendor = vendor,
        .allowed = settings_allow_port(device->name, number),
        .is_iwarp = device->transport_type == IBV_TRANSPORT_IWARP,
        .is_software = vendor == SOFT_ROCE_VENDOR || vendor == SOFT_IWARP_VENDOR,
    };

    memcpy(port.device, device->name, sizeof port.device);
    snprintf(port.path, sizeof port.path, "%s", device->ibdev_path);
    port_describe(source, number, &port.description);
    errno = (calls.ibv_query_port)(context, (uint8_t)number, (void *)&attributes);
    port_refine(&port.description, &attributes);
    if (errno)
        finding(VERDICT_WARN, "port", "look in `dmesg` for the driver's errors",
                "%s port %u cannot be queried: %m", device->name, number);
    else if (port.allowed)
        report_port(&port, attributes.state);
    if (attributes.state == IBV_PORT_ACTIVE && ports->count < FOUND_PORTS_MAX)
        ports->each[ports->count++] = port;
}

/* One that SHUNT_DEVICE leaves out is looked at too, since it may be the faster. */
static void check_device(struct ibv_device *device, const struct ifaddrs *interfaces,
                         struct found_ports *ports)
{
    struct port_source source = {device, interfaces, (unsigned)settings.pkey, read_sysfs};
    struct ibv_context *context =
        device_is_forbidden(device) ? NULL : calls.ibv_open_device(device);
    struct ibv_device_attr limits = {0};

    if (!context) {
        if (settings_allow_port(device->name, 0))
            finding(VERDICT_WARN, "device", "give this user, or this container, /dev/infiniband",
                    "%s cannot be opened: %m", device->name);
        return;
    }
    calls.ibv_query_device(context, &limits);
    for (unsigned number = 1; number <= limits.phys_port_cnt; number++)
        check_port(&source, context, number, limits.vendor_id, ports);
    for (const struct listed_device *listed = settings.devices.entries;
         listed < settings.devices.entries + settings.devices.count; listed++)
        if (strcmp(listed->name, device->name) == 0 && listed->port > limits.phys_port_cnt)
            finding(VERDICT_WARN, "device", "set SHUNT_DEVICE to ports that `rdma link` lists",
                    "%s has no port %u", device->name, listed->port);
    calls.ibv_close_device(context);
}

/* Returns whether SHUNT_DEVICE allows any device that there is. */
static bool check_names(struct ibv_device **devices)
{
    bool any = false;

    for (struct ibv_device **device = devices; *device; device++)
        any |= settings_allow_port((*device)->name, 0);
    for (unsigned i = 0; i < settings.devices.count; i++) {
        const char *name = settings.devices.entries[i].name;
        struct ibv_device **device = devices;

        while (*device && strcmp((*device)->name, name) != 0)
            device++;
        if (!*device)
            finding(any ? VERDICT_WARN : VERDICT_FAIL, "device",
                    "set SHUNT_DEVICE to names that `rdma link` lists",
                    "there is no device named %s, though there is %s", name, devices[0]->name);
    }
    return any;
}

static bool check_listed(struct ibv_device **devices, struct found_ports *ports)
{
    struct ifaddrs *interfaces = NULL;
    bool any = false;

    getifaddrs(&interfaces);
    for (struct ibv_device **device = devices; *device; device++)
        check_device(*device, interfaces, ports);
    freeifaddrs(interfaces);
    for (unsigned i = 0; i < ports->count; i++)
        any |= ports->each[i].allowed;
    if (!any)
        finding(VERDICT_FAIL, "device", "mend one of the ports above", "no port is active");
    return any;
}

bool check_devices(struct found_ports *ports)
{
    if (!check_rdma_core())
        return false;

    struct ibv_device **devices = calls.ibv_get_device_list(NULL);
    bool any = devices && devices[0];

    if (!any)
        finding(VERDICT_FAIL, "device",
                "load the adapter's driver and ib_uverbs, and install ibverbs-providers; or, to "
                "use one host only, set SHUNT_TRANSPORTS=shm",
                "there is no RDMA device");
    any = any && check_names(devices) && check_listed(devices, ports);
    if (devices)
        calls.ibv_free_device_list(devices);
    return any;
}
