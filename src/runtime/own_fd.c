#include "runtime/own_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"

/* Keeps close_range from taking a descriptor that is not in the table yet. */
static PER_PROCESS struct lock adoption;

static PER_PROCESS struct own_fd silence;

/* It stands in the table for numbers that are still open, so that a forked child closes them. */
static struct own_fd closed_during_fork = {.descriptor.kind = DESCRIPTOR_OWN};
static PER_PROCESS _Atomic bool any_closed_during_fork;

static uint64_t descriptor_limit(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

/* Above what select can name if the limit allows, but no higher: the kernel's table grows to fit.
 */
static int lowest_number(void)
{
    uint64_t limit = descriptor_limit();

    return (int)min_u64(FD_SETSIZE, limit - limit / 4);
}

unsigned own_allowance(void)
{
    return (unsigned)min_u64(max_u64(descriptor_limit() / 16, 16), 1024);
}

static int duplicate_high(int fd)
{
    long high = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest_number());

    if (high >= 0 && !descriptor_reserve((int)high)) {
        sys(SYS_close, high);
        return -EMFILE;
    }
    return (int)high;
}

static void enter(struct own_fd *own, int fd)
{
    own->descriptor.fd = fd;
    descriptor_set(fd, &own->descriptor);
}

void own_finish_closing(void)
{
    if (!any_closed_during_fork)
        return;
    fork_lock_share_now();
    lock_take(&adoption);
    if (!fork_lock_is_exclusive() && atomic_exchange(&any_closed_during_fork, false)) {
        for (int fd = 0; fd < descriptor_end(); fd++) {
            if (descriptor_get(fd) == &closed_during_fork.descriptor) {
                descriptor_set(fd, NULL);
                sys(SYS_close, fd);
            }
        }
    }
    lock_release(&adoption);
    fork_lock_release();
}

void own_close_number(int fd)
{
    if (!fork_lock_is_exclusive()) {
        if (descriptor_is(fd, DESCRIPTOR_OWN))
            descriptor_set(fd, NULL);
        sys(SYS_close, fd);
        return;
    }
    /* The child may have its copy already. So the file goes now, and the number after the fork. */
    sys(SYS_dup3, own_fd(&silence), fd, O_CLOEXEC);
    descriptor_set(fd, &closed_during_fork.descriptor);
    any_closed_during_fork = true;
    own_finish_closing();
}

int own_duplicate(struct own_fd *own, int fd)
{
    fork_lock_share();
    lock_take(&adoption);
    int high = duplicate_high(fd);
    if (high >= 0) {
        own->descriptor.kind = DESCRIPTOR_OWN;
        own->descriptor.aliases = 1;
        enter(own, high);
    }
    lock_release(&adoption);
    fork_lock_release();
    if (high < 0)
        return high;
    counter_add(descriptors, 1);
    return 0;
}

int own_take(struct own_fd *own, long fd)
{
    if (fd < 0)
        return (int)fd;

    /* The kernel gave the lowest free number, and the last quarter of them is the program's. */
    uint64_t limit = descriptor_limit();
    int result = (uint64_t)fd < limit - limit / 4 ? own_duplicate(own, (int)fd) : -EMFILE;
    own_close_number((int)fd);
    return result;
}

int own_adopt_foreign(struct own_fd *own, int *copy)
{
    int error = own_duplicate(own, *copy);

    if (!error) {
        own_close_number(*copy);
        *copy = own_fd(own);
    }
    return error;
}

int own_take_number(int fd)
{
    static struct own_fd foreign = {.descriptor.kind = DESCRIPTOR_OWN};
    struct own_fd own = {0};

    if (fd < 0)
        return fd;

    int error = own_duplicate(&own, fd);
    own_close_number(fd);
    if (error)
        errno = -error;
    else
        descriptor_set(own_fd(&own), &foreign.descriptor);
    return own_fd(&own);
}

void own_transfer(struct own_fd *to, struct own_fd *from)
{
    to->descriptor.kind = DESCRIPTOR_OWN;
    to->descriptor.aliases = 1;
    to->exposed = from->exposed;
    enter(to, own_fd(from));
    from->exposed = false;
    from->descriptor.aliases = 0;
}

int own_prepare_to_mute(void)
{
    return own_is_open(&silence) ? 0 : own_adopt(&silence, sys(SYS_eventfd2, 0, EFD_CLOEXEC));
}

void own_mute(struct own_fd *own)
{
    struct own_fd last = {.exposed = true};

    if (!own_is_open(own))
        return;
    if (own->exposed)
        own_duplicate(&last, own_fd(own));
    sys(SYS_dup3, own_fd(&silence), own_fd(own), O_CLOEXEC);
    own->exposed = false;
    own_close(&last);
}

void own_close(struct own_fd *own)
{
    if (!own_is_open(own))
        return;

    bool may_block = own->exposed && unix_may_block(own_fd(own));
    fork_lock_share_now();
    int fd = own_fd(own);
    own->descriptor.aliases = 0;
    own->exposed = false;
    own->events = 0;
    if (may_block) {
        unix_close_elsewhere(fd);
    } else {
        own_close_number(fd);
        counter_add(descriptors, -1);
    }
    fork_lock_release();
}

void own_close_foreign(int fd)
{
    struct own_fd *own = own_peek(fd);

    own_close(own && own_is_open(own) ? own
                                      : &(struct own_fd){.descriptor = {DESCRIPTOR_OWN, fd, 1}});
}

bool own_read_text(const char *path, char *text, size_t size)
{
    fork_lock_share();
    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? fd : sys(SYS_read, fd, text, size - 1);
    if (fd >= 0)
        own_close_number((int)fd);
    fork_lock_release();
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static long close_others(unsigned first, unsigned last)
{
    long result = 0;

    for (unsigned fd = first; fd <= last && fd < (unsigned)descriptor_end(); fd++) {
        if (!descriptor_is((int)fd, DESCRIPTOR_OWN))
            continue;
        if (first < fd && !result)
            result = sys(SYS_close_range, first, fd - 1);
        first = fd + 1;
    }
    if (first <= last && !result)
        result = sys(SYS_close_range, first, last);
    return result;
}

/* Closing may be slow, so the lock is held only for the numbers that Shunt could take meanwhile. */
long own_close_around(unsigned first, unsigned last)
{
    unsigned high = (unsigned)lowest_number();
    long result = first < high ? close_others(first, (unsigned)min_u64(last, high - 1)) : 0;

    if (result || last < high)
        return result;
    fork_lock_share_now();
    lock_take(&adoption);
    result = close_others((unsigned)max_u64(first, high), last);
    lock_release(&adoption);
    fork_lock_release();
    return result;
}

void own_close_all(void)
{
    for (int fd = 0; fd < descriptor_end(); fd++) {
        struct own_fd *own = own_peek(fd);

        if (own) {
            if (process.dormant) /* a thread that was held up must not find the number */
                own->descriptor.aliases = 0;
            descriptor_set(fd, NULL);
            sys(SYS_close, fd);
        }
    }
}
