#include "process/rings.h"

#include <sys/mman.h>

#include "memory/heap.h"
#include "process/files.h"
#include "process/lifecycle.h"
#include "runtime/open_files.h"
#include "runtime/real.h"
#include "socket/enter.h"

/* The kernel's formats, which the oldest headers that Shunt is built with lack. */
struct parameters {
    uint32_t entries, completions, flags, polling[2], features, unused[4];
    uint32_t head, tail, more_offsets[4], array; /* where these are in the queue's memory */
};

#define REQUESTS_OFFSET UINT64_C(0x10000000)

enum { SETUP_POLLING_THREAD = 1 << 1, SETUP_NO_ARRAY = 1 << 16 };
enum { SETUP_OTHER_LAYOUTS = SETUP_WIDE_REQUESTS | 1 << 14 | 1 << 15 };
enum { FEATURE_RESOURCE_TAGS = 1 << 10 };
enum { FIXED_FILE = 1, OPERATION_EPOLL_CTL = 29, OPERATION_SPLICE = 30 };
enum { LIBUV_ENTRIES = 256, LIBUV_POLLING_ENTRIES = 64 };

struct ring {
    struct descriptor descriptor;
    struct parameters layout;
    const char *queue;
    const struct ring_request *requests;
};

static THREAD_LOCAL bool has_unused_epoll;

void ring_note_epoll(bool is_new)
{
    has_unused_epoll = is_new;
}

/* Each copy of libuv makes these right after its epoll set, and would hide epoll_ctl in them. */
static bool is_libuvs(unsigned entries, const struct parameters *parameters)
{
    uint32_t flags = parameters->flags & ~(uint32_t)SETUP_NO_ARRAY;

    return has_unused_epoll &&
           ((entries == LIBUV_ENTRIES && !flags) ||
            (entries == LIBUV_POLLING_ENTRIES && flags == SETUP_POLLING_THREAD));
}

static size_t queue_size(const struct parameters *layout)
{
    return max_u64(layout->array + layout->entries * sizeof(uint32_t),
                   max_u64(layout->head, layout->tail) + sizeof(uint32_t));
}

static void free_ring(struct ring *ring)
{
    if (ring->queue)
        munmap((void *)ring->queue, queue_size(&ring->layout));
    if (ring->requests)
        munmap((void *)ring->requests, ring->layout.entries * sizeof *ring->requests);
    heap_delete(ring);
}

static void track(int fd, const struct parameters *layout)
{
    struct ring *ring = layout->flags & SETUP_OTHER_LAYOUTS ? NULL : heap_new(struct ring);

    if (!ring)
        return;
    *ring = (struct ring){
        {.kind = DESCRIPTOR_RING},
        *layout,
        sys_map(queue_size(layout), MAP_SHARED, fd, 0),
        sys_map(layout->entries * sizeof *ring->requests, MAP_SHARED, fd, REQUESTS_OFFSET)};
    if (ring->queue && ring->requests && descriptor_reserve(fd))
        descriptor_set(fd, &ring->descriptor);
    else
        free_ring(ring);
}

long ring_set_up(unsigned entries, void *parameters)
{
    struct parameters *layout = parameters;
    long fd = sys(SYS_io_uring_setup, entries, parameters);

    if (fd < 0)
        return fd;
    files_forget((int)fd);
    /* libuv closes a ring that lacks this, and any other program only sees an older kernel. */
    if (is_libuvs(entries, layout)) {
        layout->features &= ~(uint32_t)FEATURE_RESOURCE_TAGS;
    } else {
        open_files_note_ring();
        if (layout->flags & SETUP_POLLING_THREAD)
            lifecycle_stay_on_tcp(REASON_IO_URING);
    }
    track((int)fd, layout);
    return fd;
}

static struct ring *ring_peek(int fd)
{
    struct descriptor *descriptor = descriptor_get(fd);

    return descriptor && descriptor->kind == DESCRIPTOR_RING ? (struct ring *)descriptor : NULL;
}

void ring_forget(int fd)
{
    struct ring *ring = ring_peek(fd);

    if (ring && descriptor_replace(fd, &ring->descriptor, NULL))
        free_ring(ring);
}

static uint32_t word_at(const struct ring *ring, size_t offset)
{
    return load_acquire((const _Atomic uint32_t *)(ring->queue + offset));
}

void ring_judge(const struct ring_request *request)
{
    struct socket *socket = socket_inspect(request->fd);
    bool may_be_fast = socket && (socket->managed || !socket->connection.tcp_only);

    if (socket)
        socket_unlock(socket);
    if (request->flags & FIXED_FILE || request->operation == OPERATION_EPOLL_CTL ||
        request->operation == OPERATION_SPLICE || descriptor_is(request->fd, DESCRIPTOR_EPOLL))
        lifecycle_stay_on_tcp(REASON_IO_URING);
    else if (may_be_fast || descriptor_is(request->fd, DESCRIPTOR_INHERITED))
        socket_hand_back(request->fd, REASON_IO_URING);
}

void ring_submit(int fd)
{
    const struct ring *ring = ring_peek(fd);

    if (!ring) {
        lifecycle_stay_on_tcp(REASON_IO_URING);
        return;
    }

    const struct parameters *layout = &ring->layout;
    uint32_t mask = layout->entries - 1;
    uint32_t head = word_at(ring, layout->head);
    uint32_t count = (uint32_t)min_u64(word_at(ring, layout->tail) - head, layout->entries);
    for (uint32_t place = head; place != head + count; place++) {
        uint32_t index = layout->flags & SETUP_NO_ARRAY
                             ? place
                             : word_at(ring, layout->array + (place & mask) * sizeof(uint32_t));

        ring_judge(&ring->requests[index & mask]);
    }
}
