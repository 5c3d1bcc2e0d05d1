#include "transport/verbs/domain.h"

#include "memory/containers.h"
#include "stats/counters.h"

/*
 * Relaxed ordering lets the bytes of a write, and of several, reach memory in any order, but all
 * before their completion. A ring is read only up to the last completion, and a place in it is
 * written again only after its credit. libibverbs drops the flag where the kernel lacks it.
 */
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING)

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    struct domain *domain = CONTAINER_OF(pool, struct domain, pool);
    enum reason reason = domain->pd ? pool_map_private(slab) : REASON_LINK_FAILED;

    if (reason)
        return reason;

    struct ibv_mr *region =
        rdma.ibv_reg_mr_iova2(domain->pd, slab->memory, slab->size, slab->address, ACCESS);
    if (!region) {
        reason = rdma_core_failure("ibv_reg_mr");
        pool_unmap_private(pool, slab);
        return reason;
    }
    slab->registration = region;
    slab->local_key = region->lkey;
    slab->remote_key = region->rkey;
    DL_APPEND2(domain->registered, slab, prev_registered, next_registered);
    counter_add(registrations, 1);
    counter_add(pinned_bytes, slab->size);
    return REASON_NONE;
}

static void deregister_slab(struct domain *domain, struct slab *slab)
{
    DL_DELETE2(domain->registered, slab, prev_registered, next_registered);
    rdma.ibv_dereg_mr(slab->registration);
    slab->registration = NULL;
    counter_add(pinned_bytes, -slab->size);
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    if (slab->registration)
        deregister_slab(CONTAINER_OF(pool, struct domain, pool), slab);
    pool_unmap_private(pool, slab);
}

static enum reason open_domain(struct domain **list, struct device *device, struct domain **domain)
{
    static const struct slab_source source = {create_slab, destroy_slab, .slow = true,
                                              .pins = true};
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

enum reason domain_join(struct domain **list, struct device *device, struct domain **domain)
{
    struct domain *found = NULL;

    LL_SEARCH_SCALAR(*list, found, device, device);

    enum reason reason = found ? REASON_NONE : open_domain(list, device, &found);
    if (reason || !found)
        return reason;
    found->working++;
    found->links++;
    *domain = found;
    return REASON_NONE;
}

void domain_stop(struct domain **list, struct domain *domain)
{
    if (--domain->working == 0) {
        LL_DELETE(*list, domain);
        while (domain->registered)
            deregister_slab(domain, domain->registered);
        rdma.ibv_dealloc_pd(domain->pd);
        domain->pd = NULL;
    }
}

void domain_leave(struct domain *domain)
{
    if (--domain->links)
        return;
    pool_destroy(&domain->pool);
    heap_delete(domain);
}
