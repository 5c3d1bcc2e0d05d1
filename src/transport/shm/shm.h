/* What the files of the shm transport share. */
#pragma once

#include "transport/route.h"
#include "transport/shm/layout.h"

/* For all peers together: a quarter of the mappings that Linux allows a process by default. */
enum { PEERS_PLACES_MAX = 1 << 14 };

/* A memory file is divided into places of SLAB_MAX bytes, each mapped by itself when first used. */
struct shm_file {
    struct own_fd fd;
    size_t places;
    char *_Atomic *mapped;
};

struct shm_route {
    struct route route;
    struct pool pool;
    struct shm_file own;   /* under the pool's lock */
    struct shm_file peers; /* any thread may map more of it */
};

struct shm_link {
    struct link link;
    struct buffer buffer;
    struct shm_ready_map *ready;
};

INLINE struct shm_route *shm_route_of(const struct link *link)
{
    return (struct shm_route *)link->route;
}

/* `size` bytes of the peer's file, a power of two to which `address` must be aligned. */
enum reason shm_reach(struct shm_route *route, uint64_t address, size_t size, void **memory);

/* Marks one of the peer's channels, and wakes the peer if it sleeps. Any thread. */
void shm_link_signal(struct link *link, struct shm_ready_map *map, uint32_t slot);

extern const struct link_operations shm_link_operations;
extern const struct channel_operations shm_channel_operations;
