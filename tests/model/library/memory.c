/* Protection domains and registered memory. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library/objects.h"

#undef ibv_reg_mr

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct command command = {.operation = DO_CREATE_PD};
    struct domain *domain = calloc(1, sizeof *domain);

    if (!domain || context_control(context, &command)) {
        free(domain);
        return null_with(command.error ? command.error : ENOMEM);
    }
    domain->public = (struct ibv_pd){context, command.handle};
    return &domain->public;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    if (((struct domain *)pd)->users)
        return REFUSE(session_of(pd->context), EBUSY, "ibv_dealloc_pd: still in use");
    context_destroy(pd->context, pd->handle);
    free(pd);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                unsigned access)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t first = (uintptr_t)address & -page;
    struct command command = {
        .operation = DO_CREATE_REGION,
        .pinned = roundup((uintptr_t)address + length, page) - first,
        .region = {pd->handle, access, (uintptr_t)address, length, iova},
    };

    if (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE))
        return null_with(REFUSE(session_of(pd->context), EINVAL,
                                "ibv_reg_mr: remote write without local write"));
    /* Pinning makes the pages resident, and fails if there are none. */
    if (madvise((void *)first, command.pinned,
                access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0 &&
        errno != EINVAL)
        return null_with(EFAULT);

    struct ibv_mr *region = malloc(sizeof *region);
    if (!region || context_control(pd->context, &command)) {
        free(region);
        return null_with(command.error ? command.error : ENOMEM);
    }
    *region = (struct ibv_mr){pd->context,
                              pd,
                              address,
                              length,
                              command.handle,
                              .lkey = command.handle,
                              .rkey = command.handle | REMOTE_KEY_BIT};
    ((struct domain *)pd)->users++;
    return region;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, access);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    context_destroy(region->context, region->handle);
    ((struct domain *)region->pd)->users--;
    free(region);
    return 0;
}

struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    struct command command = {.operation = DO_CREATE_WINDOW, .region.pd = pd->handle};

    if (type != IBV_MW_TYPE_2)
        model_violation("ibv_alloc_mw: only type 2 is modelled");

    struct ibv_mw *window = malloc(sizeof *window);
    if (!window || context_control(pd->context, &command)) {
        free(window);
        return null_with(command.error ? command.error : ENOMEM);
    }
    *window = (struct ibv_mw){pd->context, pd, WINDOW_KEY_BIT | command.handle << 8, command.handle,
                              type};
    ((struct domain *)pd)->users++;
    return window;
}

int dealloc_mw(struct ibv_mw *window)
{
    context_destroy(window->context, window->handle);
    ((struct domain *)window->pd)->users--;
    free(window);
    return 0;
}
