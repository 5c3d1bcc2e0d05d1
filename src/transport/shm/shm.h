/* What the files of the shm transport share. */
#pragma once

#include "protocol/shm_layout.h"
#include "transport/lane.h"
#include "transport/route.h"

/* For all peers together: a quarter of the mappings that Linux allows a process by default. */
enum { PEER_SEGMENTS_MAX = 1 << 14 };

/* A memory file is divided into segments of SLAB_MAX bytes, each mapped by itself when first used.
 */
struct shm_file {
    struct own_fd fd;
    size_t segments;
    char *_Atomic *mapped;
};

struct shm_route {
    struct route route;
    struct pool pool;
    struct shm_file own;           /* under the pool's lock */
    struct shm_file peer;          /* any thread may map more of it */
    struct shm_route *prev, *next; /* of those that have a peer's file */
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
enum reason shm_map_peer(struct shm_route *route, uint64_t address, size_t size, void **memory);

/* Marks one of the peer's lanes, and wakes the peer if it sleeps. Any thread. */
void shm_link_signal(struct link *link, struct shm_ready_map *map, uint32_t slot);

/* The same for a lane whose waiter has named its own doorbell. */
void shm_link_ring(struct link *link, uint64_t doorbell, struct shm_ready_map *map, uint32_t slot);

extern const struct link_operations shm_link_operations;
extern const struct lane_operations shm_lane_operations;
