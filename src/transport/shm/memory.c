/* The shm route: the two memory files. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "config/settings.h"
#include "memory/budget.h"
#include "memory/containers.h"
#include "memory/heap.h"
#include "memory/placement.h"
#include "runtime/real.h"
#include "transport/shm/shm.h"

/* A terabyte, which keeps a chunk's address within 32 bits. Small slabs take a segment each. */
enum { SEGMENTS_MAX = 1 << 20, SPARE_SEGMENTS = 64 };

static PER_PROCESS _Atomic unsigned peer_segments_mapped;

/* The kernel maps this much around each page that is touched. */
#define FAULT_AROUND ((int64_t)(64 * KIB))

static PER_PROCESS struct {
    struct lock lock;
    struct shm_route *routes;
    _Atomic int64_t unspent; /* what may still be touched before the next release */
} resident;

static void unmap_pages(const struct shm_file *file)
{
    for (size_t segment = 0; segment < file->segments; segment++)
        if (file->mapped[segment])
            sys(SYS_madvise, file->mapped[segment], SLAB_MAX, MADV_DONTNEED);
}

/*
 * A peer's windows count in this process's resident size too. If they could pass its share of
 * SHUNT_POOL_MAX, their pages are unmapped now and then, and come back as they are read.
 */
static void limit_resident_size(void)
{
    uint64_t allowed = max_u64(budget_left() / 2, 2 * SLAB_MAX);

    if (likely(peer_segments_mapped * SLAB_MAX <= allowed))
        return;
    if (atomic_fetch_add(&resident.unspent, -FAULT_AROUND) > 0)
        return;
    lock_take(&resident.lock);
    if (resident.unspent <= 0) {
        resident.unspent = (int64_t)allowed;
        for (const struct shm_route *route = resident.routes; route; route = route->next)
            unmap_pages(&route->peer);
    }
    lock_release(&resident.lock);
}

static char *map_segment(struct shm_file *file, size_t segment)
{
    char *memory = sys_map(SLAB_MAX, MAP_SHARED, own_fd(&file->fd), segment * SLAB_MAX);

    if (memory) {
        sys(SYS_madvise, memory, SLAB_MAX, MADV_DONTFORK);
        sys(SYS_madvise, memory, SLAB_MAX, MADV_DONTDUMP);
    }
    return memory;
}

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    struct shm_file *file = &CONTAINER_OF(pool, struct shm_route, pool)->own;
    size_t segment = 0;

    while (segment < file->segments && load_relaxed(&file->mapped[segment]))
        segment++;
    if (segment == file->segments)
        return REASON_POOL_FULL;

    slab->address = segment * SLAB_MAX;
    slab->memory = map_segment(file, segment);
    if (!slab->memory)
        return REASON_NO_RESOURCES;
    placement_prefer(slab->memory, slab->size, slab->node);
    /* A shortage must be an error here, not SIGBUS at the first touch. */
    if (sys(SYS_fallocate, own_fd(&file->fd), 0, slab->address, slab->size) < 0) {
        munmap(slab->memory, SLAB_MAX);
        return REASON_NO_RESOURCES;
    }
    store_relaxed(&file->mapped[segment], slab->memory);
    return REASON_NONE;
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    struct shm_file *file = &CONTAINER_OF(pool, struct shm_route, pool)->own;

    /* While the route closes, the peer may still be reading its windows here. */
    if (own_is_open(&file->fd))
        sys(SYS_madvise, slab->memory, SLAB_MAX, MADV_REMOVE);
    munmap(slab->memory, SLAB_MAX);
    store_relaxed(&file->mapped[slab->address / SLAB_MAX], NULL);
}

static const struct slab_source slab_source = {.create = create_slab, .destroy = destroy_slab};

enum reason shm_map_peer(struct shm_route *route, uint64_t address, size_t size, void **memory)
{
    struct shm_file *file = &route->peer;
    uint64_t segment = address / SLAB_MAX;

    if (segment >= file->segments || address % size)
        return REASON_PROTOCOL;
    limit_resident_size();

    char *start = load_acquire(&file->mapped[segment]);
    if (unlikely(!start)) {
        char *mine = peer_segments_mapped < PEER_SEGMENTS_MAX ? map_segment(file, segment) : NULL;

        if (!mine)
            return REASON_NO_RESOURCES;
        if (atomic_compare_exchange_strong(&file->mapped[segment], &start, mine)) {
            start = mine;
            peer_segments_mapped++;
        } else {
            munmap(mine, SLAB_MAX);
        }
    }
    *memory = start + address % SLAB_MAX;
    return REASON_NONE;
}

static bool set_segments(struct shm_file *file, size_t segments)
{
    file->mapped = heap_alloc(segments * sizeof *file->mapped);
    file->segments = file->mapped ? segments : 0;
    return file->mapped;
}

/* Returns how many segments were mapped. */
static unsigned close_file(struct shm_file *file)
{
    unsigned mapped = 0;

    for (size_t segment = 0; segment < file->segments; segment++)
        mapped += file->mapped[segment] && munmap(file->mapped[segment], SLAB_MAX) == 0;
    heap_free((void *)file->mapped, file->segments * sizeof *file->mapped);
    own_close(&file->fd);
    return mapped;
}

static enum reason open_route(struct route *base)
{
    struct shm_route *route = (struct shm_route *)base;
    struct shm_file *file = &route->own;
    size_t segments = min_u64(settings.pool_max / SLAB_MAX * 2 + SPARE_SEGMENTS, SEGMENTS_MAX);

    while (segments > 1 && !sys_file_size_allowed(segments * SLAB_MAX))
        segments /= 2;

    int error = own_adopt(&file->fd,
                          sys(SYS_memfd_create, "shunt-windows", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (error)
        return reason_from_error(error);
    if (!sys_file_size_allowed(SLAB_MAX) ||
        sys(SYS_ftruncate, own_fd(&file->fd), segments * SLAB_MAX) < 0 ||
        sys(SYS_fcntl, own_fd(&file->fd), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        !set_segments(file, segments)) {
        close_file(file);
        return REASON_NO_RESOURCES;
    }
    pool_init(&route->pool, &slab_source, NODE_ANY);
    base->control->send(base->control,
                        &(struct frame){.type = FRAME_MEMORY, .path = SHUNT_PATH_SHM},
                        own_fd(&file->fd));
    return REASON_NONE;
}

/* The segments in a file that can never raise SIGBUS: ordinary memory that cannot shrink. */
static size_t safe_segments(int fd)
{
    long seals = sys(SYS_fcntl, fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &file) != 0)
        return 0;
    return min_u64((uint64_t)file.st_size / SLAB_MAX, SEGMENTS_MAX);
}

static bool take_route_frame(struct route *base, const struct frame *frame, struct own_fd *passed)
{
    struct shm_file *file = &((struct shm_route *)base)->peer;
    size_t segments = safe_segments(own_fd(passed));

    (void)frame;
    if (!segments || own_is_open(&file->fd))
        return false;
    own_transfer(&file->fd, passed);
    if (!set_segments(file, segments))
        return false;
    lock_take(&resident.lock);
    DL_APPEND(resident.routes, (struct shm_route *)base);
    lock_release(&resident.lock);
    return true;
}

static void close_route(struct route *base)
{
    struct shm_route *route = (struct shm_route *)base;

    lock_take(&resident.lock);
    if (route->prev)
        DL_DELETE(resident.routes, route);
    lock_release(&resident.lock);
    own_close(&route->own.fd);
    pool_destroy(&route->pool);
    close_file(&route->own);
    peer_segments_mapped -= close_file(&route->peer);
}

const struct transport shm_transport = {
    .path = SHUNT_PATH_SHM,
    .shares_memory = true,
    .route_size = sizeof(struct shm_route),
    .open_route = open_route,
    .take_route_frame = take_route_frame,
    .close_route = close_route,
    .link = &shm_link_operations,
    .lane = &shm_lane_operations,
};
