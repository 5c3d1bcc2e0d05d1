/*
 * Keeps fork and dup2 apart from changes to Shunt's descriptors, and from other libraries' locks.
 *
 * fork copies the kernel's table of descriptors first, and memory later. A descriptor that is
 * closed in between, or that is open before and recorded after, would be open in the child and
 * unknown to it. It would then hide a close or a death from the peer.
 *
 * The service thread and the worker share this lock whenever they are awake, so their code need not
 * think of it. own_fd.h shares it for any other thread. Neither side waits for ever: libc's fork
 * takes locks that a waiting thread may hold.
 */
#pragma once

#include <stdbool.h>

/* Waits for forks that are under way. Calls may nest. */
void fork_lock_share(void);

/* The same without the wait, for a caller that can cope if fork_lock_is_exclusive. */
void fork_lock_share_now(void);
void fork_lock_release(void);

#define WITH_FORK_LOCK(expression)                                                                 \
    ({                                                                                             \
        fork_lock_share();                                                                         \
        __auto_type value_ = (expression);                                                         \
        fork_lock_release();                                                                       \
        value_;                                                                                    \
    })

/* While it is shared, this can only change from true to false. */
bool fork_lock_is_exclusive(void);

/* Before a fork, and after it in the parent and in the child. dup2 uses the first two as well. */
void fork_lock_take_exclusive(void);
void fork_lock_release_exclusive(void);
void fork_lock_forked(void);
