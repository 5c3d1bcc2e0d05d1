/* Which ports links will take and how they will be set, and whether that will be slow. */
#include <inttypes.h>
#include <net/if.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/rdma.h"
#include "config/settings.h"

static bool serves(const struct found_port *port, bool by_verbs)
{
    return by_verbs ? port_serves_verbs(port) : port->allowed;
}

static void report_chosen(const struct found_port *port)
{
    char *text = port_text(port);

    if (port->is_software)
        finding(VERDICT_WARN, "choice", "use an RDMA adapter, except for trials",
                "links take %s, which is software and slower than TCP", text);
    else if (port->description.mtu < IBV_MTU_1024)
        finding(VERDICT_WARN, "choice", "raise the MTU of its interface, and of the switches",
                "links take %s, whose small packets will be slow", text);
    else
        finding(VERDICT_OK, "choice", NULL, "links take %s", text);
    free(text);
}

/* Returns whether there is any. */
static bool report_faster_ports(const struct found_ports *ports, uint32_t megabits)
{
    bool any = false;

    for (const struct found_port *port = ports->each; port < ports->each + ports->count; port++) {
        if (port->description.megabits <= megabits || port->is_iwarp)
            continue;

        char *text = port_text(port);
        finding(VERDICT_WARN, "choice",
                port->allowed ? "give its interface an address" : "add it to SHUNT_DEVICE",
                "%s is faster, but %s", text,
                port->allowed ? "has no address" : "SHUNT_DEVICE leaves it out");
        free(text);
        any = true;
    }
    return any;
}

/* Only hardware has a device, and a virtual interface's speed is made up. */
static long interface_megabits(const char *name)
{
    char *path = new_text("/sys/class/net/%s/device/net/%s/speed", name, name);
    char text[32];
    long megabits = read_sysfs(path, text, sizeof text) ? strtol(text, NULL, 10) : 0;

    free(path);
    return megabits;
}

static void report_faster_interface(uint32_t megabits)
{
    struct if_nameindex *interfaces = if_nameindex();

    for (const struct if_nameindex *each = interfaces; each && each->if_name; each++) {
        long speed = interface_megabits(each->if_name);

        if (speed > (long)megabits) {
            finding(VERDICT_WARN, "choice",
                    "keep that network's connections on TCP with SHUNT_DENY, or give it RDMA",
                    "%s is faster (%g Gbit/s), so its connections would be slower on RDMA",
                    each->if_name, (double)speed / 1000);
            break;
        }
    }
    if (interfaces)
        if_freenameindex(interfaces);
}

static void report_class(const struct found_port *port, bool by_verbs)
{
    bool is_set = settings.dscp != DSCP_AUTO;
    unsigned class = settings_traffic_class(port->description.traffic_class);

    if (!by_verbs && is_set)
        finding(VERDICT_WARN, "class", "install rdma-core 63 or later, if this one is older",
                "DSCP %u; an older librdmacm gives an rsocket its own default", class >> 2);
    else if (!by_verbs)
        finding(VERDICT_OK, "class", NULL, "an rsocket gets the default of rdma_cm");
    else
        finding(VERDICT_OK, "class", NULL,
                "DSCP %u (ToS %u), service level %" PRIu64 ", %" PRIu64 " retries after %" PRIu64
                " ms each%s",
                class >> 2, class, settings.service_level, settings.retries,
                settings.ack_timeout_ms,
                is_set || port->description.fabric == FABRIC_INFINIBAND
                    ? ""
                    : "; set SHUNT_DSCP if the switches protect another class");
}

void check_choice(const struct found_ports *ports, bool by_verbs)
{
    const struct found_port *end = ports->each + ports->count;
    const struct found_port *fastest = NULL;

    for (const struct found_port *port = ports->each; port < end; port++)
        if (serves(port, by_verbs) &&
            (!fastest || port->description.megabits > fastest->description.megabits))
            fastest = port;
    if (!fastest)
        return;

    /* An rsocket goes by the address, whatever the speed. */
    uint32_t megabits = fastest->description.megabits;
    for (const struct found_port *port = ports->each; port < end; port++)
        if (serves(port, by_verbs) && (!by_verbs || port->description.megabits == megabits))
            report_chosen(port);
    if (!report_faster_ports(ports, megabits))
        report_faster_interface(megabits);
    report_class(fastest, by_verbs);
}
