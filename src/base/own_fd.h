/*
 * Descriptors that Shunt holds. They sit above the numbers that programs use, survive a program
 * that closes everything, and move aside for dup2. So read the number with own_fd() at each use.
 */
#pragma once

#include "base/descriptors.h"

struct own_fd {
    struct descriptor descriptor; /* all zero: closed */
    int *copy;                    /* where rdma-core keeps the number, if it is rdma-core's */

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

/* Takes over the result of a call that made a descriptor. These return 0 or a negative errno. */
int own_adopt(struct own_fd *own, long fd);
int own_duplicate(struct own_fd *own, int fd);

/* Takes over a descriptor that rdma-core keeps in `*copy`, and will close itself. */
int own_adopt_foreign(struct own_fd *own, int *copy);

/* Hands an unwatched descriptor to another holder. */
void own_transfer(struct own_fd *to, struct own_fd *from);

/* Gives the descriptor a new number, and leaves the old one open for dup2 to replace. */
int own_move(struct own_fd *own);

/* Lets go of the file, also in every epoll set, but keeps the number: a silent one takes it. */
void own_mute(struct own_fd *own);

/* Opens that silent file in advance, since muting must also work at the limit on descriptors. */
int own_prepare_to_mute(void);

/* Takes the descriptor out of the table without closing it. */
void own_forget(struct own_fd *own);
void own_close(struct own_fd *own);

/* close_range, sparing Shunt's own. */
long own_close_around(unsigned first, unsigned last);

/* In a forked child, where they would hide the parent's death from its peers. */
void own_close_all(void);
