#include "peer/reach.h"

#include "config/settings.h"
#include "peer/attached.h"
#include "peer/neighbour.h"
#include "peer/probe.h"
#include "peer/seal.h"

static enum reason find_beyond_namespace(const struct tuple *tuple, struct reach *reach)
{
    struct probe_results found = {0};
    enum reason reason = attached_check(&tuple->remote);

    if (!reason)
        reason = probe_transports(&found);
    if (!reason && !found.paths)
        reason = found.reason;
    if (!reason && seal_is_vouched() && tuple_is_within_host(tuple))
        reason = REASON_DISABLED; /* see search_trusts */
    if (reason == REASON_PENDING)
        return reason;
    if (reason)
        return settings_allow_rdma() || neighbours_have_directory() ? reason : REASON_DISABLED;
    reach->paths = found.paths;
    if (reach->paths == SHM_PATH)
        reach->obstacle = settings_allow_rdma() ? found.reason : REASON_DISABLED;
    return REASON_NONE;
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
        enum reason reason = find_beyond_namespace(tuple, reach);

        if (!locality)
            reach->paths &= ~SHM_PATH;
        if (reach->paths || reason == REASON_PENDING || locality)
            return reason;
    }
    *reach = (struct reach){.local = true, .paths = SHM_PATH, .owner = reach->owner};
    return REASON_NONE;
}
