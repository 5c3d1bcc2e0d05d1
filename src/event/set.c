#include "event/set.h"

#include <string.h>

#include "event/item.h"
#include "runtime/real.h"
#include "socket/enter.h"

static PER_PROCESS struct object_pool sets;
static PER_PROCESS _Atomic unsigned stranded; /* items, in all sets */
static PER_PROCESS _Atomic uint64_t retry_at;

void set_created(int fd)
{
    if (who_changes() != CALLER_PROGRAM || !descriptor_reserve(fd))
        return;

    struct set *set = object_new(&sets, struct set);
    if (!set)
        return;
    lock_take(&set->lock);
    if (set->descriptor.kind != DESCRIPTOR_EPOLL)
        set->descriptor.kind = DESCRIPTOR_EPOLL;
    set->descriptor.fd = fd;
    set->descriptor.aliases = 1;
    set->is_awaited = false;
    descriptor_set(fd, &set->descriptor);
    lock_release(&set->lock);
}

static struct set *lock_named(int fd)
{
    struct set *set = set_peek(fd);

    if (!set)
        return NULL;
    lock_take(&set->lock);
    if (set_is_named(set, fd))
        return set;
    lock_release(&set->lock);
    return NULL;
}

void set_add_alias(int fd, int alias)
{
    struct set *set = descriptor_reserve(alias) ? lock_named(fd) : NULL;

    if (!set)
        return;
    set->descriptor.aliases++;
    descriptor_set(alias, &set->descriptor);
    lock_release(&set->lock);
}

void set_unlock_and_reap(struct set *set)
{
    bool is_free = set->awaits_sleepers && !set->sleepers && !set->kernel_sleepers;

    set->awaits_sleepers &= !is_free;
    lock_release(&set->lock);
    if (is_free)
        object_free(&sets, set);
}

static void free_set(struct set *set)
{
    items_remove_all(set);
    lock_take(&set->lock);
    set->is_nested = false;
    set->inherited = NULL;
    set->quiet_polls = 0;
    set->awaits_sleepers = true;
    set_unlock_and_reap(set);
}

void set_drop_alias(int fd)
{
    struct set *set = lock_named(fd);

    if (!set)
        return;
    descriptor_drop_alias(&set->descriptor, fd);

    bool last = !set->descriptor.aliases;
    lock_release(&set->lock);
    if (last)
        free_set(set);
}

void set_inherit(struct set *set)
{
    struct set parents = *set;

    memset(set, 0, sizeof *set);
    set->descriptor.kind = DESCRIPTOR_EPOLL;
    object_adopt(&sets, set);
    set->is_nested = parents.is_nested;
    set->inherited = parents.served ? parents.members : parents.inherited;
}

static bool was_watched_at_fork(int fd)
{
    struct socket *socket = socket_inspect(fd);
    bool watched = socket && socket->watched_at_fork;

    if (socket)
        socket_unlock(socket);
    return watched;
}

void set_claim_inherited(struct set *set)
{
    for (int fd = 0; fd < descriptor_end(); fd++)
        if (was_watched_at_fork(fd))
            socket_hand_back(fd, REASON_SHARED);
    /* The parent returns no spent item, and none at all once it has closed its socket or set. */
    for (const struct item *item = set->inherited; item; item = item->next_member)
        if ((item->state == ITEM_ARMED || item->state == ITEM_SPENT) &&
            socket_is_named(item->socket, item->fd) && was_watched_at_fork(item->fd))
            item_inherit(set, item);
    set->inherited = NULL;
}

bool set_nest(struct set *set)
{
    set_claim_members(set);
    if (!atomic_exchange(&set->is_nested, true))
        for (int fd = 0; fd < descriptor_end(); fd++)
            if (items_have_socket(set, fd))
                socket_hand_back(fd, REASON_EPOLL);
    return !sets_retry_stranded() || !stranded;
}

void set_count_stranded(struct set *set, int change)
{
    stranded += (unsigned)change;
    /* The threads that are asleep already must shorten their sleep. */
    if (change > 0)
        set_wake(set);
}

bool sets_retry_stranded(void)
{
    if (likely(!load_relaxed(&stranded)))
        return false;
    if (!time_until(load_relaxed(&retry_at))) {
        store_relaxed(&retry_at, deadline_after(POLL_PERIOD));
        FOR_EACH_OBJECT(&sets, struct set, set)
            items_retry_stranded(set);
    }
    return true;
}

int set_control(const struct set *set, int operation, int fd, struct epoll_event *event)
{
    return (int)sys(SYS_epoll_ctl, set->descriptor.fd, operation, fd, event);
}

void set_wake(struct set *set)
{
    if (set->listener.waiter)
        waiter_wake(set->listener.waiter);
}
