/* poll: Shunt answers for the managed sockets, and the kernel for all else. */
#include "base/real.h"
#include "base/settings.h"
#include "base/spin.h"
#include "event/poller.h"
#include "event/set.h"
#include "event/waits.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "socket/path.h"
#include "socket/wait.h"

/* How often to look again when nothing can wake the thread. */
#define SLICE MILLISECONDS

#define ALWAYS_REPORTED (POLLERR | POLLHUP)

/* In place of a count: a socket has changed hands, or something may be ready. */
#define LOOK_AGAIN (LONG_MIN + 1)

enum role { ROLE_NONE, ROLE_HELD, ROLE_MANAGED, ROLE_WATCHING };

struct member {
    struct watcher watcher;
    struct poller *poller;
    struct socket *socket;
    struct channel *channel;
    enum role role;
};

struct survey {
    struct pollfd *entries;
    nfds_t count;
    struct poller *poller;
    struct member *members;
    nfds_t managed;
    bool sliced;

    /* The kernel's entries, in order, then a doorbell for each link, then the poller's eventfd. */
    struct pollfd *kernel;
    nfds_t kernel_count;
    struct link **links;
    nfds_t link_count;
};

static void notify(struct watcher *watcher)
{
    poller_ring(((struct member *)watcher)->poller);
}

static void enrol_socket(struct survey *survey, struct member *member, int fd)
{
    struct socket *socket = socket_peek(fd);

    if (socket && !socket_was_forked(socket) && !settings.wait_ms &&
        path_hold(socket, HOLD_READING)) {
        *member = (struct member){.socket = socket, .role = ROLE_HELD};
        return;
    }
    socket = socket_enter(fd);
    if (!socket)
        return;
    if (socket->managed) {
        *member =
            (struct member){.socket = socket, .channel = wait_enter(socket), .role = ROLE_MANAGED};
        survey->managed++;
    } else if (path_hold(socket, HOLD_READING)) {
        *member = (struct member){.socket = socket, .role = ROLE_HELD};
        survey->sliced |= socket->hope_until != 0;
    }
    socket_unlock(socket);
}

static void enrol(struct survey *survey)
{
    survey->managed = survey->kernel_count = survey->link_count = 0;
    survey->sliced = false;
    for (nfds_t i = 0; i < survey->count; i++) {
        int fd = survey->entries[i].fd;
        struct set *set = set_peek(fd);

        survey->members[i].role = ROLE_NONE;
        if (set)
            set_expose(set);
        else if (descriptor_get(fd))
            enrol_socket(survey, &survey->members[i], fd);
        if (survey->members[i].role != ROLE_MANAGED && fd >= 0)
            survey->kernel[survey->kernel_count++] = survey->entries[i];
    }
}

static void dismiss_member(struct member *member)
{
    struct socket *socket = member->socket;

    if (member->role == ROLE_HELD) {
        path_release(socket, HOLD_READING);
    } else if (member->role != ROLE_NONE) {
        socket_lock(socket);
        wait_exit(socket, member->channel);
        socket_leave(socket);
    }
    member->role = ROLE_NONE;
}

/* The watchers go first, so that what the links bring rings for nobody. */
static void wake_up(struct survey *survey)
{
    for (nfds_t i = 0; i < survey->count; i++) {
        struct member *member = &survey->members[i];

        if (member->role != ROLE_WATCHING)
            continue;
        socket_lock(member->socket);
        socket_remove_watcher(member->socket, &member->watcher);
        socket_unlock(member->socket);
        member->role = ROLE_MANAGED;
    }
    for (nfds_t i = 0; i < survey->link_count; i++) {
        link_end_sleep(survey->links[i]);
        if (survey->kernel[survey->kernel_count + i].revents)
            link_acknowledge(survey->links[i]);
    }
    survey->link_count = 0;
    poller_end_sleep(survey->poller);
}

static void dismiss(struct survey *survey)
{
    for (nfds_t i = 0; i < survey->count; i++)
        dismiss_member(&survey->members[i]);
}

static void abandon(void *argument)
{
    struct survey *survey = argument;

    wake_up(survey);
    dismiss(survey);
    poller_give_back(survey->poller);
}

static long look_at_sockets(const struct survey *survey, bool poll_links)
{
    const struct link *polled = NULL;
    long ready = 0;

    for (nfds_t i = 0; i < survey->count; i++) {
        const struct member *member = &survey->members[i];
        struct pollfd *entry = &survey->entries[i];

        entry->revents = 0;
        if (member->role < ROLE_MANAGED)
            continue;
        if (poll_links && member->channel && member->channel->link != polled) {
            channel_poll(member->channel);
            polled = member->channel->link;
        }

        unsigned mask =
            member->channel ? socket_readiness(member->socket) : member->socket->readiness.mask;
        if (!member->socket->managed ||
            (member->channel && !atomic_load(&member->socket->has_channel)))
            return LOOK_AGAIN;
        entry->revents = (short)(mask & ((unsigned short)entry->events | ALWAYS_REPORTED));
        ready += entry->revents != 0;
    }
    return ready;
}

static long look(const struct survey *survey, bool at_kernel)
{
    long ready = look_at_sockets(survey, true);

    if (ready < 0 || !survey->kernel_count || !(at_kernel || ready))
        return ready;

    long more = sys(SYS_ppoll, survey->kernel, survey->kernel_count, &(struct timespec){0});
    if (more <= 0)
        return ready ? ready : more;
    for (nfds_t i = 0, next = 0; i < survey->count; i++)
        if (survey->members[i].role < ROLE_MANAGED && survey->entries[i].fd >= 0)
            survey->entries[i].revents = survey->kernel[next++].revents;
    return ready + more;
}

static long spin_for_events(const struct survey *survey, uint64_t deadline)
{
    struct spin spin;

    for (spin_begin(&spin, deadline); spin_again(&spin);) {
        long ready = look(survey, spin_is_slow_round(&spin));

        if (ready) {
            spin_succeed(&spin);
            return ready;
        }
    }
    return 0;
}

static void add_link(struct survey *survey, struct link *link)
{
    for (nfds_t i = 0; i < survey->link_count; i++)
        if (survey->links[i] == link)
            return;
    link_begin_sleep(link);
    survey->kernel[survey->kernel_count + survey->link_count] =
        (struct pollfd){own_fd(&link->doorbell), POLLIN, 0};
    survey->links[survey->link_count++] = link;
}

static void watch(struct survey *survey, struct member *member, short events)
{
    struct socket *socket = member->socket;
    uint32_t wishes = 0;

    if (member->channel)
        add_link(survey, member->channel->link);
    member->watcher = (struct watcher){.notify = notify};
    member->poller = survey->poller;
    member->role = ROLE_WATCHING;
    socket_lock(socket);
    socket_add_watcher(socket, &member->watcher);
    if (events & READABLE && socket->readiness.reading)
        wishes |= BELL_DATA_LINK;
    if (events & WRITABLE && socket->readiness.writing)
        wishes |= BELL_ROOM_LINK;
    if (wishes && member->channel)
        member->channel->operations->listen(member->channel, wishes);
    socket_unlock(socket);
}

static long sleep_in_kernel(struct pollfd *entries, nfds_t count, uint64_t timeout,
                            const sigset_t *mask)
{
    struct timespec time = to_timespec(timeout);

    return LIBC(ppoll, entries, count, timeout == FOREVER ? NULL : &time, mask);
}

static long sleep_for_events(struct survey *survey, uint64_t timeout, const sigset_t *mask)
{
    int wake = poller_begin_sleep(survey->poller);
    long result = 0;

    for (nfds_t i = 0; i < survey->count; i++)
        if (survey->members[i].role == ROLE_MANAGED)
            watch(survey, &survey->members[i], survey->entries[i].events);
    if (!look_at_sockets(survey, false)) {
        nfds_t count = survey->kernel_count + survey->link_count;

        survey->kernel[count++] = (struct pollfd){wake, POLLIN, 0};
        counter_add(sleeps, 1);
        result =
            sleep_in_kernel(survey->kernel, count,
                            wake < 0 || survey->sliced ? min_u64(timeout, SLICE) : timeout, mask);
    }
    wake_up(survey);
    return result < 0 ? result : look(survey, true);
}

static long serve(struct survey *survey, uint64_t timeout, const sigset_t *mask)
{
    uint64_t deadline = deadline_after(timeout);

    for (bool first = true;; first = false) {
        long ready = 0;

        enrol(survey);
        if (!survey->managed) {
            ready = sleep_in_kernel(survey->entries, survey->count,
                                    survey->sliced ? min_u64(timeout, SLICE) : timeout, mask);
        } else {
            ready = look(survey, true);
            if (!ready && timeout && first)
                ready = spin_for_events(survey, deadline);
            /* Even with no time to wait, a mask lets a pending signal in. */
            if (!ready && (timeout || mask))
                ready = sleep_for_events(survey, time_until(deadline), mask);
        }
        dismiss(survey);
        if (ready && ready != LOOK_AGAIN)
            return ready;
        timeout = time_until(deadline);
        if (!ready && !timeout)
            return 0;
    }
}

static bool concerns_shunt(const struct pollfd *entries, nfds_t count)
{
    for (nfds_t i = 0; i < count; i++)
        if (descriptor_get(entries[i].fd))
            return true;
    return false;
}

long poll_serve(struct pollfd *entries, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
    if (!entries || count > DESCRIPTOR_LIMIT || !concerns_shunt(entries, count) ||
        who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    pthread_testcancel();

    /* A managed socket takes no entry of the kernel's, which leaves one for its link. */
    struct poller *poller = poller_take(count * (sizeof(struct member) + sizeof(struct link *)) +
                                        (count + 1) * sizeof *entries);
    if (!poller) {
        for (nfds_t i = 0; i < count; i++)
            socket_settle(entries[i].fd, REASON_NO_RESOURCES);
        return NOT_OURS;
    }

    struct survey survey = {
        .entries = entries, .count = count, .poller = poller, .members = poller->memory};
    survey.links = (struct link **)(survey.members + count);
    survey.kernel = (struct pollfd *)(survey.links + count);
    for (nfds_t i = 0; i < count; i++)
        survey.members[i].role = ROLE_NONE;

    long result = UNDO_IF_ABANDONED(serve(&survey, timeout, mask), abandon, &survey);
    poller_give_back(poller);
    return result;
}
