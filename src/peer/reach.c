#include "peer/reach.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/settings.h"
#include "peer/seal.h"
#include "peer/seeker.h"
#include "transport/transport.h"

#define SUBNETS_LIFETIME (2 * SECONDS)

static PER_PROCESS struct {
    struct subnet *subnets;
    size_t count;
    size_t room;
    uint64_t valid_until;
} attached;

static void add_subnet(const struct ifaddrs *entry)
{
    struct endpoint address;
    struct endpoint mask;

    if (!entry->ifa_addr || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP) ||
        !endpoint_from_sockaddr(&address, entry->ifa_addr) ||
        !endpoint_from_sockaddr(&mask, entry->ifa_netmask))
        return;

    struct subnet *subnet = &attached.subnets[attached.count++];
    size_t first = endpoint_is_v4(&address) ? sizeof mask.address - sizeof(struct in_addr) : 0;
    memcpy(subnet->address, address.address, sizeof subnet->address);
    subnet->bits = (uint8_t)(first * 8);
    for (size_t i = first; i < sizeof mask.address; i++)
        subnet->bits += (uint8_t)__builtin_popcount(mask.address[i]);
}

static enum reason list_subnets(void)
{
    struct ifaddrs *entries = NULL;
    size_t count = 1;

    if (time_until(attached.valid_until))
        return REASON_NONE;
    if (getifaddrs(&entries) != 0)
        return reason_from_error(-errno);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        count++;
    heap_free(attached.subnets, attached.room * sizeof *attached.subnets);
    attached.subnets = heap_alloc(count * sizeof *attached.subnets);
    attached.room = count;
    attached.count = 0;
    if (attached.subnets) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            add_subnet(entry);
        attached.valid_until = deadline_after(SUBNETS_LIFETIME);
    }
    freeifaddrs(entries);
    return attached.subnets ? REASON_NONE : REASON_NO_RESOURCES;
}

static enum reason check_attached(const struct endpoint *remote)
{
    if (endpoint_is_link_local(remote))
        return REASON_NOT_ATTACHED;
    if (rules_contain_address(&settings.subnets, remote))
        return REASON_NONE;

    enum reason reason = list_subnets();
    for (size_t i = 0; !reason && i < attached.count; i++)
        if (subnet_contains(&attached.subnets[i], remote))
            return REASON_NONE;
    return reason ? reason : REASON_NOT_ATTACHED;
}

static enum reason find_rdma(const struct tuple *tuple, uint8_t *paths)
{
    enum reason reason = settings_allow_rdma() ? check_attached(&tuple->remote) : REASON_DISABLED;

    if (!reason)
        reason = seal_init();
    if (reason)
        return reason;
    for (unsigned i = 0; i < settings.transports.count; i++) {
        enum shunt_path path = settings.transports.paths[i];

        if (path == SHUNT_PATH_SHM)
            continue;

        enum reason failure = transport_for(path)->probe();
        if (!failure)
            *paths |= (uint8_t)(1U << path);
        else if (!reason)
            reason = failure;
    }
    return *paths ? REASON_NONE : reason;
}

enum reason reach_find(const struct tuple *tuple, struct reach *reach)
{
    enum reason locality = REASON_NO_PEER;

    *reach = (struct reach){.owner = OWNER_UNKNOWN};
    if (settings_allow_transport(SHUNT_PATH_SHM)) {
        locality = locality_find(tuple, &reach->owner);
        if (locality && (locality != REASON_NO_PEER || endpoint_is_loopback(&tuple->remote)))
            return locality;
    }
    if (locality || settings.transports.paths[0] != SHUNT_PATH_SHM) {
        enum reason reason = find_rdma(tuple, &reach->paths);

        if (!reason || locality)
            return reason;
    }
    reach->local = true;
    reach->paths = 1U << SHUNT_PATH_SHM;
    return REASON_NONE;
}

void peers_prepare(void)
{
    if (settings_allow_rdma())
        seal_read_secret();
}
