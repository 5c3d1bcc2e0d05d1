#include "process/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "event/set.h"
#include "process/dormant.h"
#include "process/lockdown.h"
#include "process/rings.h"
#include "runtime/real.h"
#include "runtime/service.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "util/clock.h"

/* For anything but a socket. */
static void forget_other(int fd)
{
    set_drop_alias(fd);
    ring_forget(fd);
    descriptor_replace(fd, &descriptor_inherited, NULL);
}

static long remove_number(const struct removal *removal)
{
    struct socket *socket = socket_find(removal->fd);

    if (socket)
        return close_descriptor(socket, removal);
    forget_other(removal->fd);
    return close_in_kernel(removal);
}

long files_close(int fd)
{
    enum caller caller = who_changes();
    struct own_fd *own = own_peek(fd);

    /* rdma-core closes what it opened. */
    if (caller == CALLER_SHUNT && own) {
        own_close_foreign(fd);
        return 0;
    }
    if (caller == CALLER_VFORK_CHILD || caller == CALLER_SHUNT)
        return NOT_OURS;
    if (own)
        return -EBADF;
    return remove_number(&(struct removal){fd, -1, 0});
}

long files_close_range(unsigned first, unsigned last, int flags)
{
    if (flags & CLOSE_RANGE_UNSHARE)
        lockdown_expect_own_table();
    if (!descriptor_end() || first > last || flags & ~CLOSE_RANGE_UNSHARE ||
        who_changes() != CALLER_PROGRAM)
        return NOT_OURS;

    /* This closes nothing, but it unshares. */
    long supported = sys(SYS_close_range, UINT_MAX, UINT_MAX, flags);
    if (supported < 0)
        return supported;
    for (unsigned fd = first; fd <= last && fd < (unsigned)descriptor_end(); fd++)
        if (descriptor_get((int)fd) && !descriptor_is((int)fd, DESCRIPTOR_OWN))
            remove_number(&(struct removal){(int)fd, -1, 0});
    return own_close_around(first, last);
}

void files_forget(int fd)
{
    if (!descriptor_get(fd) || who_changes() != CALLER_PROGRAM)
        return;

    struct socket *socket = socket_find(fd);
    if (socket)
        close_forget(socket, fd);
    forget_other(fd);
}

static void add_alias(int source, int alias)
{
    struct socket *socket = socket_find(source);

    if (socket && descriptor_reserve(alias)) {
        socket->descriptor.aliases++;
        descriptor_set(alias, &socket->descriptor);
    }
    if (socket)
        socket_unlock(socket);
    else if (descriptor_is(source, DESCRIPTOR_INHERITED))
        descriptor_set(alias, &descriptor_inherited);
    else
        set_add_alias(source, alias);
    if (alias <= STDERR_FILENO)
        socket_hand_back(alias, REASON_STDIO);
    else if (descriptor_get(alias) != descriptor_get(source))
        socket_hand_back(source, REASON_UNSEEN_IO);
}

long files_duplicate(int source, int command, int lowest)
{
    enum caller caller = who_changes();

    if (caller != CALLER_PROGRAM)
        return NOT_OURS;
    if (descriptor_is(source, DESCRIPTOR_OWN))
        return -EBADF;

    long alias = sys(SYS_fcntl, source, command, lowest);
    if (alias >= 0) {
        files_forget((int)alias);
        add_alias(source, (int)alias);
    }
    return alias;
}

/* Shunt's threads may take any free number for a moment. What they open is close-on-exec. */
static bool may_be_shunts(int fd)
{
    const struct descriptor *known = descriptor_get(fd);

    if (known)
        return known->kind == DESCRIPTOR_OWN;
    return service_is_running() && sys(SYS_fcntl, fd, F_GETFD) != 0;
}

/* NOT_OURS unless the number is free, since a file of the program's may be slow to close. */
static long replace_if_free(int source, int target, int flags)
{
    long result = -EBUSY;

    fork_lock_take_exclusive();
    /* A library on one of Shunt's threads may be in the middle of opening that number. */
    for (uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);
         result == -EBUSY && time_until(deadline);) {
        result =
            sys(SYS_fcntl, target, F_GETFD) < 0 ? sys(SYS_dup3, source, target, flags) : NOT_OURS;
        if (result == -EBUSY)
            thread_nap(NAP_TIME);
    }
    fork_lock_release_exclusive();
    own_finish_closing();
    return result;
}

long files_replace(int source, int target, int flags)
{
    dormant_await_closing();

    bool is_contested = may_be_shunts(target);
    bool matters = is_contested || descriptor_get(source) || descriptor_get(target);

    if (!matters || source == target || flags & ~O_CLOEXEC || who_changes() != CALLER_PROGRAM)
        return NOT_OURS;
    if (descriptor_is(source, DESCRIPTOR_OWN) || sys(SYS_fcntl, source, F_GETFD) < 0)
        return -EBADF;

    long result = is_contested ? replace_if_free(source, target, flags) : NOT_OURS;
    if (result == NOT_OURS && own_peek(target)) {
        dormant_enter(REASON_OVERWRITTEN);
        dormant_await_closing();
        return NOT_OURS;
    }
    if (result == NOT_OURS)
        result = remove_number(&(struct removal){target, source, flags});
    if (result >= 0)
        add_alias(source, target);
    return result;
}
