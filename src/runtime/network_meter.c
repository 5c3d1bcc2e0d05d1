#include "runtime/network_meter.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"
#include "stats/counters.h"
#include "util/clock.h"

/* The kernel lists a host's adapters before the interfaces of its containers. */
enum { INTERFACES_MAX = 32, TABLE_SIZE = 4096 };

struct interface {
    char name[IFNAMSIZ];
    uint64_t received, sent;
};

static PER_PROCESS struct {
    struct interface interfaces[INTERFACES_MAX];
    uint64_t taken_at;
} last;

/* sysfs may show the interfaces of another network namespace. */
static uint64_t megabits_of(const char *name)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (void *)&link};
    struct own_fd socket = {0};

    memcpy(request.ifr_name, name, IFNAMSIZ);

    bool is_known = !own_adopt(&socket, sys(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) &&
                    !sys(SYS_ioctl, own_fd(&socket), SIOCETHTOOL, &request) &&
                    ethtool_cmd_speed(&link) != (uint32_t)SPEED_UNKNOWN;
    own_close(&socket);
    return is_known ? ethtool_cmd_speed(&link) : 0;
}

static bool parse(const char *line, struct interface *interface)
{
    char received[21];
    char sent[21];

    if (sscanf(line, " %15[^:|]: %20s %*s %*s %*s %*s %*s %*s %*s %20s", interface->name, received,
               sent) != 3)
        return false;
    interface->received = strtoull(received, NULL, 10);
    interface->sent = strtoull(sent, NULL, 10);
    return strcmp(interface->name, "lo") != 0;
}

static uint64_t growth(const struct interface *now, const struct interface *before)
{
    if (strcmp(now->name, before->name) != 0 || now->received < before->received ||
        now->sent < before->sent)
        return 0;
    return max_u64(now->received - before->received, now->sent - before->sent);
}

static void count(const char *name, uint64_t bytes, uint64_t duration)
{
    struct network_counts *network = &counters_header()->network;
    uint64_t megabits = 8 * bytes / (duration / MICROSECONDS);

    network->kibibytes += bytes / KIB;
    network->kibibyte_megabits += bytes / KIB * megabits;
    if (megabits <= network->peak_megabits)
        return;
    network->peak_megabits = megabits;
    network->link_megabits = megabits_of(name);
}

void network_meter_sample(void)
{
    char table[TABLE_SIZE];
    uint64_t duration = clock_now() - last.taken_at;
    const char *busiest = NULL;
    uint64_t most = 0;
    unsigned place = 0;

    /* Over a shorter time, a burst would seem faster than the link. */
    if (duration < REPORT_PERIOD / 4 ||
        !own_read_text("/proc/thread-self/net/dev", table, sizeof table))
        return;
    last.taken_at += duration;
    for (char *rest = table, *line;
         (line = strsep(&rest, "\n")) && rest && place < INTERFACES_MAX;) {
        struct interface now = {0};
        struct interface *before = &last.interfaces[place];

        if (!parse(line, &now))
            continue;
        if (growth(&now, before) > most) {
            most = growth(&now, before);
            busiest = before->name;
        }
        *before = now;
        place++;
    }
    if (busiest)
        count(busiest, most, duration);
}
