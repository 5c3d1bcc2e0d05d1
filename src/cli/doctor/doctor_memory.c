/* What RDMA costs in locked memory, and how far this user's limit goes. */
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "adapter/provider.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/rdma.h"
#include "cli/output/text.h"
#include "config/settings.h"
#include "protocol/immediate.h"

#define USUAL_MEMLOCK (8 * MIB)

/* Inside a user namespace, the capability is held but does not lift the limit. */
static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    FILE *map = fopen("/proc/self/uid_map", "re");
    char line[64] = "";
    bool confined = map && !(fgets(line, sizeof line, map) && strstr(line, " 4294967295"));

    if (map)
        fclose(map);
    return !confined && syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

/* A peer's first connection has two slabs to itself, and neither is less than a page. */
static uint64_t connection_cost(void)
{
    uint64_t page = (uint64_t)getpagesize();

    return max_u64(CHUNK_SIZE, page) + max_u64(RING_MIN, page);
}

/* Returns the highest cost of any device that verbs may use, or a guess if there is none. */
static struct provider report_costs(const struct found_ports *ports)
{
    struct provider highest = {0};
    const char *last = NULL;

    for (const struct found_port *port = ports->each; port < ports->each + ports->count; port++) {
        struct provider cost = *provider_of(port->vendor);

        if (!port_serves_verbs(port) || (last && strcmp(last, port->device) == 0))
            continue;
        last = port->device;
        finding(VERDICT_OK, "memory", NULL,
                "%s locks %s %s for each thread, %s for each link to a peer, %s for each "
                "connection, and %s for each busy direction",
                port->device, cost.is_guess ? "an estimated" : "up to",
                size_text(cost.thread_cost).text, size_text(cost.link_cost).text,
                size_text(connection_cost()).text, size_text(WINDOW_USUAL).text);
        highest.thread_cost = max_u64(highest.thread_cost, cost.thread_cost);
        highest.link_cost = max_u64(highest.link_cost, cost.link_cost);
    }
    return last ? highest : *provider_of(0);
}

void check_memory(const struct found_ports *ports)
{
    const char *remedy = "raise it with `ulimit -l`, memlock in /etc/security/limits.conf, or "
                         "LimitMEMLOCK in the systemd unit";
    struct provider cost = report_costs(ports);
    uint64_t peer = cost.link_cost + connection_cost();
    uint64_t with_buffers = settings.pool_max / connection_cost();
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);

    struct short_text size = size_text(limit.rlim_cur);
    uint64_t left = limit.rlim_cur - min_u64(limit.rlim_cur, cost.thread_cost);
    uint64_t peers = min_u64(left / peer, with_buffers);
    uint64_t busy = left / (peer + WINDOW_USUAL * 4 / 3); /* a quarter is not lent freely */

    if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount())
        finding(VERDICT_OK, "memlock", NULL, "this user may lock any amount of memory");
    else if (!busy && left < settings.pool_max)
        finding(VERDICT_FAIL, "memlock", remedy,
                "the limit of %s is too low for one full window: allow %s or more", size.text,
                size_text(USUAL_MEMLOCK).text);
    else if (limit.rlim_cur >= settings.pool_max)
        finding(VERDICT_OK, "memlock", NULL,
                "the limit of %s covers SHUNT_POOL_MAX, and holds %zu quiet %s", size.text, peers,
                plural(peers, "peer", "peers"));
    else
        finding(VERDICT_WARN, "memlock", remedy,
                "the limit of %s holds %zu quiet %s, or %zu with a full window: more busy ones "
                "get smaller windows, and then TCP",
                size.text, peers, plural(peers, "peer", "peers"), busy);
}
