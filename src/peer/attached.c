#include "peer/attached.h"

#include <errno.h>
#include <ifaddrs.h>

#include "config/settings.h"
#include "memory/heap.h"
#include "util/clock.h"

static PER_PROCESS struct {
    struct subnet *subnets;
    size_t count;
    size_t room;
    uint64_t valid_until;
} attached;

static enum reason list_subnets(void)
{
    struct ifaddrs *entries = NULL;
    size_t count = 1;

    if (time_until(attached.valid_until))
        return REASON_NONE;
    int error = getifaddrs(&entries) == 0 ? 0 : -errno;
    if (error)
        return reason_from_error(error);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        count++;
    heap_free(attached.subnets, attached.room * sizeof *attached.subnets);
    attached.subnets = heap_alloc(count * sizeof *attached.subnets);
    attached.room = count;
    attached.count = 0;
    if (attached.subnets) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            attached.count += subnet_of_interface(&attached.subnets[attached.count], entry);
        attached.valid_until = deadline_after(RECHECK_SOON);
    }
    freeifaddrs(entries);
    return attached.subnets ? REASON_NONE : REASON_NO_RESOURCES;
}

enum reason attached_check(const struct endpoint *remote)
{
    if (endpoint_is_link_local(remote))
        return REASON_NOT_ATTACHED;
    if (settings_allow_routing_to(remote))
        return REASON_NONE;

    enum reason reason = list_subnets();
    for (size_t i = 0; !reason && i < attached.count; i++)
        if (subnet_contains(&attached.subnets[i], remote))
            return REASON_NONE;
    return reason ? reason : REASON_NOT_ATTACHED;
}
