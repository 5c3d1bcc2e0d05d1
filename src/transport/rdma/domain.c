#include "transport/rdma/domain.h"

#include <errno.h>

#include "base/containers.h"
#include "base/counters.h"

static enum reason register_slab(struct ibv_pd *pd, struct slab *slab)
{
    int saved = errno;
    struct ibv_mr *region = rdma.ibv_reg_mr(pd, slab->memory, slab->size,
                                            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    enum reason reason = region ? REASON_NONE : rdma_core_failure("ibv_reg_mr");

    errno = saved;
    if (!region)
        return reason;
    slab->registration = region;
    slab->local_key = region->lkey;
    slab->remote_key = region->rkey;
    counter_add(registrations, 1);
    counter_add(pinned_bytes, slab->size);
    return REASON_NONE;
}

static void deregister_slab(struct slab *slab)
{
    if (!slab->registration)
        return;
    rdma.ibv_dereg_mr(slab->registration);
    slab->registration = NULL;
    counter_add(pinned_bytes, -slab->size);
}

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    struct ibv_pd *pd = CONTAINER_OF(pool, struct domain, pool)->pd;
    enum reason reason = pd ? pool_map_private(slab) : REASON_LINK_FAILED;

    if (reason)
        return reason;
    reason = register_slab(pd, slab);
    if (reason)
        pool_unmap_private(pool, slab);
    return reason;
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    deregister_slab(slab);
    pool_unmap_private(pool, slab);
}

static enum reason open_domain(struct domain **list, struct device *device, struct domain **domain)
{
    static const struct slab_source source = {create_slab, destroy_slab};
    struct domain *made = heap_new(struct domain);

    if (!made)
        return REASON_NO_RESOURCES;
    made->device = device;
    made->pd = rdma.ibv_alloc_pd(device->context);
    if (!made->pd) {
        heap_delete(made);
        return rdma_core_failure("ibv_alloc_pd");
    }
    pool_init(&made->pool, &source, device->node);
    LL_PREPEND(*list, made);
    *domain = made;
    return REASON_NONE;
}

enum reason domain_join(struct domain **list, struct ibv_context *context, struct domain **domain)
{
    struct device *device = device_acquire(context);
    struct domain *found = *list;
    enum reason reason = REASON_NONE;

    if (!device)
        return REASON_NO_RESOURCES;
    while (found && (found->device != device || !found->working))
        found = found->next;
    if (!device_serves(device, true))
        reason = REASON_NO_DEVICE;
    else if (!found)
        reason = open_domain(list, device, &found);
    if (reason || !found) {
        device_release(device);
        return reason;
    }
    found->working++;
    found->links++;
    *domain = found;
    return REASON_NONE;
}

void domain_stop(struct domain *domain)
{
    if (--domain->working == 0) {
        struct ibv_pd *pd = domain->pd;

        lock_take(&domain->pool.lock);
        domain->pd = NULL;
        lock_release(&domain->pool.lock);
        pool_each_slab(&domain->pool, deregister_slab);
        rdma.ibv_dealloc_pd(pd);
    }
    device_release(domain->device);
}

void domain_leave(struct domain **list, struct domain *domain)
{
    if (--domain->links)
        return;
    LL_DELETE(*list, domain);
    pool_destroy(&domain->pool);
    heap_delete(domain);
}
