#include "runtime/descriptors.h"

#include <fcntl.h>

#include <sys/mman.h>

#include "runtime/real.h"

struct descriptor *_Atomic first_descriptors[DESCRIPTOR_BLOCK];
struct descriptor descriptor_inherited = {.kind = DESCRIPTOR_INHERITED};

static _Atomic int end;

static struct descriptor *_Atomic *_Atomic blocks[DESCRIPTOR_LIMIT / DESCRIPTOR_BLOCK];

static struct descriptor *_Atomic *place_of(int fd)
{
    if ((unsigned)fd < DESCRIPTOR_BLOCK)
        return &first_descriptors[fd];

    struct descriptor *_Atomic *block =
        (unsigned)fd < DESCRIPTOR_LIMIT ? load_acquire(&blocks[fd / DESCRIPTOR_BLOCK]) : NULL;
    return block ? &block[fd % DESCRIPTOR_BLOCK] : NULL;
}

struct descriptor *descriptor_get_high(int fd)
{
    struct descriptor *_Atomic *place = place_of(fd);

    return place ? load_acquire(place) : NULL;
}

bool descriptor_reserve(int fd)
{
    if (place_of(fd) || (unsigned)fd >= DESCRIPTOR_LIMIT)
        return place_of(fd);

    struct descriptor *_Atomic *none = NULL;
    void *block = sys_map(sizeof first_descriptors, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block && !atomic_compare_exchange_strong(&blocks[fd / DESCRIPTOR_BLOCK], &none, block))
        munmap(block, sizeof first_descriptors);
    return block;
}

bool descriptor_replace(int fd, struct descriptor *expected, struct descriptor *descriptor)
{
    return place_of(fd) && atomic_compare_exchange_strong(place_of(fd), &expected, descriptor);
}

void descriptor_set(int fd, struct descriptor *descriptor)
{
    if (!descriptor_reserve(fd))
        return;
    for (int seen = load_relaxed(&end); seen <= fd;)
        if (atomic_compare_exchange_weak(&end, &seen, fd + 1))
            break;
    store_release(place_of(fd), descriptor);
}

/* Another number than `fd` that names `descriptor`, or -1. */
static int other_alias(const struct descriptor *descriptor, int fd)
{
    if (descriptor->aliases < 2)
        return -1;
    for (int other = 0; other < descriptor_end(); other++)
        if (other != fd && descriptor_get(other) == descriptor)
            return other;
    return -1;
}

void descriptor_drop_alias(struct descriptor *descriptor, int fd)
{
    if (descriptor->fd == fd)
        descriptor->fd = other_alias(descriptor, fd);
    descriptor->aliases--;
    /* If the number is already closed, one of Shunt's own descriptors may have taken it. */
    descriptor_replace(fd, descriptor, NULL);
}

int descriptor_end(void)
{
    return load_relaxed(&end);
}

void descriptors_forget_all(void)
{
    for (int fd = atomic_exchange(&end, 0); fd-- > 0;)
        descriptor_replace(fd, descriptor_get(fd), NULL);
}

/* select refuses a closed descriptor, unless it lies beyond the table. */
bool kernel_table_exceeds(unsigned size)
{
    uint64_t set[KERNEL_TABLE_PROBE_MAX / 64 + 1] = {0};

    set[size / 64] = UINT64_C(1) << size % 64;
    if (sys(SYS_fcntl, size, F_GETFD) >= 0)
        return true;

    long result = sys(SYS_pselect6, size + 1, set, NULL, NULL, &(struct timespec){0});
    return result != 0 && result != -EINTR;
}
