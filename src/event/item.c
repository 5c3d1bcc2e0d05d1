#include "event/item.h"

#include "event/one_shot.h"
#include "event/queue.h"
#include "event/set_contexts.h"
#include "event/set_sleep.h"
#include "memory/containers.h"
#include "runtime/real.h"
#include "socket/enter.h"
#include "socket/step.h"

#define EXCLUSIVE_EVENTS                                                                           \
    (EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE)

static void notify(struct watcher *watcher)
{
    struct item *item = (struct item *)watcher;

    lock_take(&item->set->lock);
    if (item->state == ITEM_ARMED)
        queue_add(item);
    lock_release(&item->set->lock);
}

/* Under both locks. It relies on the kernel's socket, so it holds up an upgrade. */
static void set_stranded(struct item *item, bool is_stranded)
{
    int change = is_stranded - item->is_stranded;

    if (likely(!change))
        return;
    item->is_stranded = is_stranded;
    item->socket->kernel_watchers += (unsigned)change;
    set_count_stranded(item->set, change);
}

static bool is_live(enum item_state state)
{
    return state == ITEM_ARMED || state == ITEM_SPENT;
}

/* Under both locks. */
static void set_state(struct item *item, enum item_state state)
{
    struct set *set = item->set;
    bool in_kernel = state == ITEM_IN_KERNEL;

    item->socket->kernel_watchers += (unsigned)(in_kernel - item->in_kernel);
    store_relaxed(&set->served,
                  load_relaxed(&set->served) + (unsigned)(item->in_kernel - in_kernel));
    set->live += (unsigned)(is_live(state) - is_live(item->state));
    item->in_kernel = in_kernel;
    item->state = state;
    if (in_kernel)
        set_stranded(item, false);
    if (!load_relaxed(&set->served))
        set_release_sleepers(set);
    if (state == ITEM_ARMED)
        queue_add(item);
    else
        queue_remove(item);
}

static void set_lane(struct item *item, struct lane *lane)
{
    struct lane *before = item->lane;
    bool was_delegated = item->is_delegated;

    if (lane == before)
        return;
    item->is_delegated = lane && set_contexts_add(item->set, lane->link->context);
    lock_take(&item->set->lock);
    if (item->ringing)
        lane_stop_ringing(before, &item->ringing);
    item->lane = lane;
    item->seen.landed = 0;
    item->is_timed = false;
    lock_release(&item->set->lock);
    if (before)
        set_contexts_remove(item->set, before->link->context, was_delegated);
}

static void free_item(struct item *item)
{
    struct set *set = item->set;

    socket_remove_watcher(item->socket, &item->watcher);
    item->socket->registrations--;
    if (!item->socket->closing)
        socket_note_look(item->socket);
    set_lane(item, NULL);
    lock_take(&set->lock);
    set_state(item, ITEM_IN_KERNEL);
    item->socket->kernel_watchers--;
    set->items--;
    DL_DELETE2(set->members, item, prev_member, next_member);
    lock_release(&set->lock);
    heap_delete(item);
}

/*
 * An armed one-shot registration could fire as it is moved, and then fire twice. So it stays, and
 * holds up the upgrade, until it is spent or the program arms it again. The JDK may never do that.
 */
static void take_from_kernel(struct item *item, bool just_armed)
{
    bool spent = item->event.events & EPOLLONESHOT && !just_armed;

    if (spent && !one_shot_is_spent(item->set->descriptor.fd, item->fd, item->socket->inode))
        return;
    set_lane(item, socket_lane(item->socket));
    lock_take(&item->set->lock);
    /* An edge that the kernel has not reported must not be lost, nor one repeated without need. */
    item->seen = (struct edge_state){
        .edges = item->socket->readiness.edges,
        .shortages = item->socket->readiness.shortages,
        .lacks_room = !(item->socket->readiness.mask & POLLOUT),
        .fresh = just_armed || (item->event.events & EPOLLET && set_has_kernel_events(item->set))};
    int error = socket_is_named(item->socket, item->fd) ? set_recall_sleepers(item->set) : -ENOENT;
    if (!error)
        error = set_control(item->set, EPOLL_CTL_DEL, item->fd, NULL);
    if (!error) {
        item->set->moves++;
        queue_restart_arrival(item);
        set_state(item, spent ? ITEM_SPENT : ITEM_ARMED);
    }
    lock_release(&item->set->lock);
    if (error) {
        set_lane(item, NULL);
        item->socket->obstacle = error == -EMFILE ? REASON_NO_DESCRIPTORS : REASON_EPOLL;
    }
}

/* A registration outlives its number while a duplicate is open, so it may need another. */
static int add_to_kernel(const struct item *item, struct epoll_event event)
{
    if (socket_is_named(item->socket, item->fd))
        return set_control(item->set, EPOLL_CTL_ADD, item->fd, &event);

    struct own_fd duplicate = {0};
    int error = own_duplicate(&duplicate, socket_fd(item->socket));
    if (!error)
        error = set_control(item->set, EPOLL_CTL_ADD, own_fd(&duplicate), &event);
    own_close(&duplicate);
    return error;
}

/* Under both locks. Another process that shares the set may have added it already. */
static void arm_in_kernel(struct item *item)
{
    item->set->moves++; /* first, since a wait asks the kernel without the lock */

    int error = add_to_kernel(item, item->event);
    if (error && error != -EEXIST) {
        set_stranded(item, true);
        item->seen.fresh = true;
        set_state(item, ITEM_ARMED);
    } else {
        set_state(item, ITEM_IN_KERNEL);
    }
}

/* A spent item stays here, since the kernel would report errors for it. */
static void return_to_kernel(struct item *item)
{
    lock_take(&item->set->lock);
    enum item_state state = item->state;
    if (state == ITEM_ARMED)
        arm_in_kernel(item);
    else
        set_stranded(item, false);
    lock_release(&item->set->lock);
    if (state == ITEM_DELETED)
        free_item(item);
    else
        set_lane(item, NULL);
}

/* The nearest that the kernel can be asked for. A spent item may then report an error once more. */
static struct epoll_event registration_of(const struct item *item)
{
    return (struct epoll_event){item->state == ITEM_SPENT ? EPOLLONESHOT : item->event.events,
                                item->event.data};
}

static void remove_closing(struct item *item)
{
    const struct socket *socket = item->socket;

    lock_take(&item->set->lock);
    if (item->in_kernel && socket->managed) /* a parked duplicate would keep it alive */
        set_control(item->set, EPOLL_CTL_DEL, item->fd, NULL);
    else if ((item->state == ITEM_SPENT || item->is_stranded) && socket->untracked_fd)
        add_to_kernel(item, registration_of(item)); /* the socket lives on */
    lock_release(&item->set->lock);
    free_item(item);
}

static void follow(struct watcher *watcher)
{
    struct item *item = (struct item *)watcher;
    struct socket *socket = item->socket;

    if (socket->closing) {
        remove_closing(item);
    } else if (!socket->managed) {
        return_to_kernel(item);
    } else if (item->is_stranded) {
        socket->obstacle = REASON_EPOLL;
    } else if (item->in_kernel) {
        take_from_kernel(item, false);
    } else if (!socket_lane(socket)) {
        set_lane(item, NULL);
    }
}

static struct item *item_of(struct watcher *watcher, const struct set *set)
{
    return watcher->follow == follow && ((struct item *)watcher)->set == set
               ? (struct item *)watcher
               : NULL;
}

static struct item *find_item(const struct socket *socket, const struct set *set, int fd)
{
    for (struct watcher *watcher = socket->watchers; watcher; watcher = watcher->next) {
        struct item *item = item_of(watcher, set);

        if (item && item->fd == fd)
            return item;
    }
    return NULL;
}

bool items_have_socket(const struct set *set, int fd)
{
    struct socket *socket = socket_inspect(fd);
    bool found = false;

    if (!socket)
        return false;
    for (struct watcher *watcher = socket->watchers; watcher; watcher = watcher->next)
        found |= item_of(watcher, set) && item_of(watcher, set)->state != ITEM_DELETED;
    socket_unlock(socket);
    return found;
}

static void free_deleted_item(const struct socket *socket)
{
    for (struct watcher *watcher = socket->watchers; watcher; watcher = watcher->next) {
        if (watcher->follow == follow && ((struct item *)watcher)->state == ITEM_DELETED) {
            free_item((struct item *)watcher);
            return;
        }
    }
}

/* It starts out deleted. NULL if there is no memory, or the set has just been closed. */
static struct item *new_item(struct socket *socket, struct set *set, int fd)
{
    free_deleted_item(socket);

    struct item *item = heap_new(struct item);
    if (!item)
        return NULL;
    *item = (struct item){
        .watcher = {.notify = notify, .follow = follow, .is_awaited = &set->is_awaited},
        .socket = socket,
        .set = set,
        .fd = fd,
        .state = ITEM_DELETED};
    lock_take(&set->lock);
    bool open = set->descriptor.aliases;
    if (open) {
        DL_APPEND2(set->members, item, prev_member, next_member);
        set->served++;
        /* Arrivals have not been timed so far. */
        if (++set->items == 2)
            queue_begin_order(set);
    }
    lock_release(&set->lock);
    if (!open) {
        heap_delete(item);
        return NULL;
    }
    socket_add_watcher(socket, &item->watcher);
    socket->registrations++;
    return item;
}

/* The kernel's checks, in the kernel's order. */
static int check(const struct item *item, int operation, const struct epoll_event *event)
{
    if (operation != EPOLL_CTL_DEL && event->events & EPOLLEXCLUSIVE &&
        (operation == EPOLL_CTL_MOD || event->events & ~(uint32_t)EXCLUSIVE_EVENTS))
        return -EINVAL;
    if (operation == EPOLL_CTL_ADD)
        return item->state == ITEM_DELETED ? 0 : -EEXIST;
    if (item->state == ITEM_DELETED)
        return -ENOENT;
    return operation == EPOLL_CTL_MOD && item->event.events & EPOLLEXCLUSIVE ? -EINVAL : 0;
}

static int control_in_kernel(struct item *item, int operation, struct epoll_event *event)
{
    lock_take(&item->set->lock);
    bool is_outside = item->state == ITEM_SPENT || item->is_stranded;
    int error = is_outside ? check(item, operation, event)
                           : set_control(item->set, operation, item->fd, event);
    if (!error && is_outside) /* another process that shares the set may have added it */
        set_control(item->set, EPOLL_CTL_DEL, item->fd, NULL);
    if (!error && operation == EPOLL_CTL_DEL) {
        set_state(item, ITEM_DELETED);
    } else if (!error) {
        item->event = *event;
        if (is_outside)
            arm_in_kernel(item);
        else
            set_state(item, ITEM_IN_KERNEL);
    }

    bool deleted = item->state == ITEM_DELETED;
    lock_release(&item->set->lock);
    if (deleted)
        free_item(item);
    return error;
}

static int control_served(struct item *item, int operation, const struct epoll_event *event,
                          enum reason *obstacle)
{
    set_lane(item, socket_lane(item->socket));
    lock_take(&item->set->lock);
    int error = check(item, operation, event);
    if (!error && (error = set_recall_sleepers(item->set)))
        *obstacle = reason_from_error(error);
    if (!error && operation != EPOLL_CTL_DEL) {
        if (item->state != ITEM_ARMED || !(item->event.events & READABLE))
            queue_restart_arrival(item);
        item->event = *event;
        item->seen.fresh = true;
    }
    if (!error)
        set_state(item, operation == EPOLL_CTL_DEL ? ITEM_DELETED : ITEM_ARMED);
    lock_release(&item->set->lock);
    return error;
}

/* Arming a one-shot registration again is the moment at which its state is known. */
static int control_unmoved(struct item *item, int operation, struct epoll_event *event)
{
    struct socket *socket = item->socket;
    bool rearms = operation == EPOLL_CTL_MOD && !(event->events & EPOLLEXCLUSIVE) &&
                  item->event.events & EPOLLONESHOT;
    int error = 0;

    if (rearms) {
        lock_take(&item->set->lock);
        item->event = *event;
        lock_release(&item->set->lock);
        take_from_kernel(item, true);
    }
    if (item->in_kernel)
        error = control_in_kernel(item, operation, event);
    socket_update(socket);
    return error;
}

/* Sets `*obstacle` instead if Shunt cannot keep track of the registration. */
static long control_socket(struct socket *socket, struct set *set, int operation, int fd,
                           struct epoll_event *event, enum reason *obstacle)
{
    struct item *item = find_item(socket, set, fd);

    if (!item && !socket->managed &&
        (socket->connection.tcp_only || socket->phase == PHASE_LISTENING ||
         operation != EPOLL_CTL_ADD))
        return NOT_OURS;
    if (!item)
        item = new_item(socket, set, fd);
    if (!item) {
        *obstacle = REASON_NO_RESOURCES;
        return NOT_OURS;
    }
    if (!socket->managed || item->is_stranded)
        return control_in_kernel(item, operation, event);
    if (item->in_kernel)
        return control_unmoved(item, operation, event);

    return control_served(item, operation, event, obstacle);
}

long items_control(int set_fd, int operation, int fd, struct epoll_event *event)
{
    struct set *set = set_peek(set_fd);
    struct set *inner = set_peek(fd);

    if (operation < EPOLL_CTL_ADD || operation > EPOLL_CTL_MOD ||
        (operation != EPOLL_CTL_DEL && !event) || who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    if (set)
        set_claim_members(set);
    if (inner && inner != set && operation == EPOLL_CTL_ADD && !set_nest(inner))
        return -ENOSPC;
    if (set && unlikely(set->is_nested) && operation == EPOLL_CTL_ADD)
        socket_hand_back(fd, REASON_EPOLL);
    if (!set) {
        long result = sys(SYS_epoll_ctl, set_fd, operation, fd, event);

        if (result == 0 && operation == EPOLL_CTL_ADD)
            socket_hand_back(fd, REASON_EPOLL);
        return result;
    }
    for (;;) {
        struct socket *socket = socket_enter(fd);
        enum reason obstacle = REASON_NONE;

        if (!socket)
            return NOT_OURS;

        long result = control_socket(socket, set, operation, fd, event, &obstacle);
        socket_unlock(socket);
        if (!obstacle)
            return result;
        socket_hand_back(fd, obstacle);
    }
}

void item_inherit(struct set *set, const struct item *parents)
{
    struct socket *socket = socket_find(parents->fd);

    if (!socket)
        return;

    /* Another thread may have done this meanwhile. */
    bool is_known = find_item(socket, set, parents->fd);
    struct item *item = is_known ? NULL : new_item(socket, set, parents->fd);
    lock_take(&set->lock);
    if (item) {
        item->event = parents->event;
        if (parents->state == ITEM_SPENT)
            set_state(item, ITEM_SPENT);
        else
            arm_in_kernel(item);
    } else if (!is_known) {
        struct epoll_event event = registration_of(parents);

        set_control(set, EPOLL_CTL_ADD, parents->fd, &event);
    }
    lock_release(&set->lock);
    socket_unlock(socket);
}

void items_retry_stranded(struct set *set)
{
    struct socket *socket = NULL;

    lock_take(&set->lock);
    for (struct item *item = set->members; item; item = item->next_member) {
        if (!item->is_stranded)
            continue;
        socket = item->socket;
        item->seen.fresh = true; /* there is no telling whether it has had an edge */
        if (item->state == ITEM_ARMED)
            queue_add(item);
    }
    lock_release(&set->lock);
    if (!socket)
        return;
    socket_lock(socket);
    if (!socket->managed)
        socket_update_watchers(socket);
    socket_unlock(socket);
}

void items_remove_all(struct set *set)
{
    for (;;) {
        lock_take(&set->lock);
        struct socket *socket = set->members ? set->members->socket : NULL;
        lock_release(&set->lock);
        if (!socket)
            return;

        socket_lock(socket);
        for (struct watcher *watcher = socket->watchers, *next = NULL; watcher; watcher = next) {
            next = watcher->next;
            if (item_of(watcher, set))
                free_item(item_of(watcher, set));
        }
        if (socket->connection.receive.state == RECEIVE_TCP)
            socket_update(socket);
        socket_unlock(socket);
    }
}
