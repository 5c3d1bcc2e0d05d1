/* The verbs transport. */
#include <infiniband/verbs.h>

#include "base/library.h"
#include "transport/route.h"

static struct {
    LIBRARY_FUNCTION(ibv_get_device_list)
    LIBRARY_FUNCTION(ibv_free_device_list)
} verbs;

static enum reason probe(void)
{
    static const struct library_symbol symbols[] = {LIBRARY_SYMBOL(verbs, ibv_get_device_list)
                                                        LIBRARY_SYMBOL(verbs, ibv_free_device_list)};
    int count = 0;

    if (!library_open("libibverbs.so.1", symbols, COUNT_OF(symbols)))
        return REASON_NO_RDMA_CORE;

    struct ibv_device **list = verbs.ibv_get_device_list(&count);
    if (list)
        verbs.ibv_free_device_list(list);
    return count ? REASON_NONE : REASON_NO_DEVICE;
}

static enum reason open_route(struct route *route)
{
    (void)route;
    return REASON_LINK_FAILED;
}

const struct transport verbs_transport = {
    .path = SHUNT_PATH_VERBS,
    .probe = probe,
    .route_size = sizeof(struct route),
    .open_route = open_route,
};
const struct transport rsocket_transport = {.path = SHUNT_PATH_RSOCKET, .probe = probe, .route_size = sizeof(struct route), .open_route = open_route};
