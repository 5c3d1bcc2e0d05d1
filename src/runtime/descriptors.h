/*
 * The table of what each descriptor number is. Any thread reads it without a lock; an entry is
 * changed under the lock of the object that it names.
 */
#pragma once

#include "runtime/lock.h"

enum descriptor_kind {
    DESCRIPTOR_SOCKET = 1, /* a TCP socket of the program's */
    DESCRIPTOR_INHERITED,  /* one that came through exec, and has not been used yet */
    DESCRIPTOR_EPOLL,      /* an epoll set of the program's */
    DESCRIPTOR_RING,       /* an io_uring that the program drives through syscall() */
    DESCRIPTOR_OWN,        /* Shunt's or rdma-core's, which the program must not touch */
};

/* The first member of whatever the table points to. */
struct descriptor {
    enum descriptor_kind kind;
    _Atomic int fd;   /* one of the numbers that name it */
    unsigned aliases; /* how many do */
};

/* The table grows by blocks, since mlockall counts even memory that is never touched. */
enum { DESCRIPTOR_BLOCK = 1 << 12, DESCRIPTOR_LIMIT = 1 << 20 };

extern struct descriptor *_Atomic first_descriptors[DESCRIPTOR_BLOCK];
extern struct descriptor descriptor_inherited;

struct descriptor *descriptor_get_high(int fd);

/* NULL: nothing of Shunt's concern. */
INLINE struct descriptor *descriptor_get(int fd)
{
    return likely((unsigned)fd < DESCRIPTOR_BLOCK) ? load_acquire(&first_descriptors[fd])
                                                   : descriptor_get_high(fd);
}

INLINE bool descriptor_is(int fd, enum descriptor_kind kind)
{
    const struct descriptor *descriptor = descriptor_get(fd);

    return descriptor && descriptor->kind == kind;
}

/* Whether the table has a place for this number, or can be given one. */
bool descriptor_reserve(int fd);

void descriptor_set(int fd, struct descriptor *descriptor);

/* The same, but only if `fd` still names `expected`. */
bool descriptor_replace(int fd, struct descriptor *expected, struct descriptor *descriptor);

/* Takes `fd` from `descriptor`'s names, and picks another for `descriptor->fd` if need be. */
void descriptor_drop_alias(struct descriptor *descriptor, int fd);

/* One more than the highest number ever set. */
int descriptor_end(void);
void descriptors_forget_all(void);

enum { KERNEL_TABLE_PROBE_MAX = 2048 };

/* Whether the kernel's own table for this process has grown past `size`, which is at most that. */
bool kernel_table_exceeds(unsigned size);
