/* select, by way of poll. */
#include <fcntl.h>
#include <string.h>

#include "event/scratch.h"
#include "event/waits.h"
#include "runtime/real.h"
#include "socket/enter.h"

enum { SETS = 3, WORD_BITS = sizeof(unsigned long) * CHAR_BIT };

/* Marks an entry that was open when select began. poll ignores this bit of `events`. */
#define WAS_OPEN POLLNVAL

static const short asked[SETS] = {POLLIN, POLLOUT, POLLPRI};
static const short reported[SETS] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

/* Not FD_ISSET, which a program's own sets may be too large for. */
static unsigned long *word_of(fd_set *set, int fd)
{
    return (unsigned long *)set + fd / WORD_BITS;
}

static short events_of(fd_set *const sets[SETS], int fd)
{
    short events = descriptor_get(fd) ? WAS_OPEN : 0;

    for (int i = 0; i < SETS; i++)
        if (sets[i] && *word_of(sets[i], fd) >> fd % WORD_BITS & 1)
            events |= asked[i];
    return events;
}

/* The first descriptor from `fd` on that is in any set, or `count`. */
static int next_fd(fd_set *const sets[SETS], int fd, int count)
{
    for (; fd < count; fd = (fd / WORD_BITS + 1) * WORD_BITS) {
        unsigned long bits = 0;

        for (int i = 0; i < SETS; i++)
            bits |= sets[i] ? *word_of(sets[i], fd) >> fd % WORD_BITS : 0;
        if (bits)
            return (int)min_u64((uint64_t)fd + (uint64_t)__builtin_ctzl(bits), (uint64_t)count);
    }
    return count;
}

static bool is_ready(const struct pollfd *entry, int set)
{
    return entry->events & asked[set] && entry->revents & (reported[set] | POLLNVAL);
}

/*
 * poll reports a hang-up that select was not asked about; such an entry is dropped. As in the
 * kernel, a descriptor that is closed during the wait is no error, but ready.
 */
static long count_ready(struct pollfd *entries, nfds_t count)
{
    long ready = 0;

    for (nfds_t i = 0; i < count; i++) {
        long before = ready;

        if (entries[i].revents & POLLNVAL && !(entries[i].events & WAS_OPEN))
            return -EBADF;
        for (int set = 0; set < SETS; set++)
            ready += is_ready(&entries[i], set);
        if (entries[i].revents && ready == before)
            entries[i].fd = -1;
    }
    return ready;
}

static long wait_for(struct pollfd *entries, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
    uint64_t deadline = deadline_after(timeout);

    for (;;) {
        long result = poll_serve(entries, count, timeout, mask);
        struct timespec time = to_timespec(timeout);

        if (result == NOT_OURS)
            result = LIBC(ppoll, entries, count, timeout == FOREVER ? NULL : &time, mask);
        if (result <= 0 || (result = count_ready(entries, count)))
            return result;
        timeout = time_until(deadline);
    }
}

static void write_sets(fd_set *const sets[SETS], int count, const struct pollfd *entries,
                       nfds_t filled)
{
    for (int set = 0; set < SETS; set++) {
        if (!sets[set])
            continue;
        memset(sets[set], 0, (size_t)(count + WORD_BITS - 1) / WORD_BITS * sizeof(unsigned long));
        for (nfds_t i = 0; i < filled; i++)
            if (is_ready(&entries[i], set))
                *word_of(sets[set], entries[i].fd) |= 1UL << entries[i].fd % WORD_BITS;
    }
}

long select_serve(int count, fd_set *const sets[SETS], uint64_t timeout, const sigset_t *mask)
{
    bool has_tracked_fd = false;
    nfds_t used = 0;

    for (int fd = next_fd(sets, 0, count); fd < count; fd = next_fd(sets, fd + 1, count)) {
        has_tracked_fd |= descriptor_get(fd) != NULL;
        used++;
    }
    if (!has_tracked_fd || who_calls() != CALLER_PROGRAM)
        return NOT_OURS;

    struct scratch *scratch = scratch_take(used * sizeof(struct pollfd));
    if (!scratch) {
        for (int fd = next_fd(sets, 0, count); fd < count; fd = next_fd(sets, fd + 1, count))
            socket_hand_back(fd, REASON_NO_RESOURCES);
        return NOT_OURS;
    }

    struct pollfd *entries = scratch->memory;
    nfds_t filled = 0;
    for (int fd = next_fd(sets, 0, count); fd < count && filled < used;
         fd = next_fd(sets, fd + 1, count))
        entries[filled++] = (struct pollfd){fd, events_of(sets, fd), 0};

    long result =
        UNDO_IF_ABANDONED(wait_for(entries, filled, timeout, mask), scratch_release, scratch);
    if (result >= 0)
        write_sets(sets, count, entries, filled);
    scratch_release(scratch);
    return result;
}

int select_limit(int count)
{
    /* A count that ends at no open descriptor is the limit on files, not the size of the sets. */
    if (count <= FD_SETSIZE || !descriptor_end() || sys(SYS_fcntl, count - 1, F_GETFD) >= 0 ||
        kernel_table_exceeds(2 * FD_SETSIZE))
        return count;
    for (int fd = FD_SETSIZE; fd < 2 * FD_SETSIZE; fd++)
        if (!descriptor_is(fd, DESCRIPTOR_OWN) && sys(SYS_fcntl, fd, F_GETFD) >= 0)
            return count;
    return FD_SETSIZE;
}
