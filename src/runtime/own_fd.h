/*
 * Descriptors that Shunt holds. They sit above the numbers that programs use, and survive a
 * program that closes everything. A dup2 onto one makes the process dormant, which closes them all.
 * None reaches a forked child, whenever the fork comes: see fork_lock.h.
 */
#pragma once

#include "runtime/descriptors.h"
#include "runtime/fork_lock.h"

struct own_fd {
    struct descriptor descriptor; /* all zero: closed */
    bool exposed;                 /* see unix_socket.h */

    /* Set by service_watch. */
    _Atomic uint32_t events;
    void (*on_ready)(struct own_fd *own);
};

INLINE bool own_is_open(const struct own_fd *own)
{
    return own->descriptor.aliases;
}

INLINE int own_fd(const struct own_fd *own)
{
    return own_is_open(own) ? load_relaxed(&own->descriptor.fd) : -1;
}

/* NULL if `fd` is not Shunt's. Another thread may change the table, so this reads it only once. */
INLINE struct own_fd *own_peek(int fd)
{
    struct descriptor *descriptor = descriptor_get(fd);

    return descriptor && descriptor->kind == DESCRIPTOR_OWN ? (struct own_fd *)descriptor : NULL;
}

/* How many may serve one brief purpose at once: a sixteenth of the limit, from 16 to 1024. */
unsigned own_allowance(void);

/* Takes over a descriptor that was made under the fork lock. These return 0 or a negative errno. */
int own_take(struct own_fd *own, long fd);

/* Evaluates `call`, which makes a descriptor, under the fork lock, and takes over its result. */
#define own_adopt(own, call) WITH_FORK_LOCK(own_take(own, call))

int own_duplicate(struct own_fd *own, int fd);

/* On the worker: takes over a descriptor that rdma-core keeps in `*copy`, and updates that. */
int own_adopt_foreign(struct own_fd *own, int *copy);

/* For a library that keeps the number where Shunt cannot: returns a new one, or -1 with errno. */
int own_take_number(int fd);

/* Hands an unwatched descriptor to another holder. */
void own_transfer(struct own_fd *to, struct own_fd *from);

/* Lets go of the file, also in every epoll set, but keeps the number: a silent one takes it. */
void own_mute(struct own_fd *own);

/* Opens that silent file in advance, since muting must also work at the limit on descriptors. */
int own_prepare_to_mute(void);

void own_close(struct own_fd *own);

/* rdma-core is closing one that Shunt has taken over. */
void own_close_foreign(int fd);

/* Closes a descriptor that was made under the fork lock, before releasing that. */
void own_close_number(int fd);

/* In the parent after a fork: frees the numbers of those that were closed during it. */
void own_finish_closing(void);

/* Reads the start of a file under /proc or /sys as a string. False if that is empty. */
bool own_read_text(const char *path, char *text, size_t size);

/* close_range, sparing Shunt's own. */
long own_close_around(unsigned first, unsigned last);

/* In a forked child, where they would hide the parent's death from its peers; and when dormant. */
void own_close_all(void);
