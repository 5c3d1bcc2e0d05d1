#include "base/own_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "base/counters.h"
#include "base/real.h"

/* Keeps close_range from taking a descriptor that is not in the table yet. */
static PER_PROCESS struct lock adoption;

static PER_PROCESS struct own_fd silence;

/* Above what select can name if the limit allows, but no higher: the kernel's table grows to fit.
 */
static int lowest_number(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return FD_SETSIZE;
    return (int)min_u64(FD_SETSIZE, limit.rlim_cur - limit.rlim_cur / 4);
}

static int duplicate_high(int fd)
{
    long high = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest_number());

    if (high >= DESCRIPTOR_LIMIT) {
        sys(SYS_close, high);
        return -EMFILE;
    }
    return (int)high;
}

static void enter(struct own_fd *own, int fd)
{
    own->descriptor.fd = fd;
    if (own->copy)
        *own->copy = fd;
    descriptor_set(fd, &own->descriptor);
}

int own_duplicate(struct own_fd *own, int fd)
{
    lock_take(&adoption);
    int high = duplicate_high(fd);
    if (high >= 0) {
        own->descriptor.kind = DESCRIPTOR_OWN;
        own->descriptor.aliases = 1;
        enter(own, high);
    }
    lock_release(&adoption);
    if (high < 0)
        return high;
    counter_add(descriptors, 1);
    return 0;
}

int own_adopt(struct own_fd *own, long fd)
{
    if (fd < 0)
        return (int)fd;

    int result = own_duplicate(own, (int)fd);
    sys(SYS_close, fd);
    return result;
}

int own_adopt_foreign(struct own_fd *own, int *copy)
{
    int low = *copy;

    own->copy = copy;
    int result = own_duplicate(own, low);
    if (result == 0)
        sys(SYS_close, low);
    else
        own->copy = NULL;
    return result;
}

void own_transfer(struct own_fd *to, struct own_fd *from)
{
    to->descriptor.kind = DESCRIPTOR_OWN;
    to->descriptor.aliases = 1;
    enter(to, own_fd(from));
    from->descriptor.aliases = 0;
}

int own_move(struct own_fd *own)
{
    int old = own_fd(own);
    int high = duplicate_high(old);

    if (high < 0)
        return high;
    enter(own, high);
    descriptor_set(old, NULL);
    return 0;
}

int own_prepare_to_mute(void)
{
    return own_is_open(&silence) ? 0 : own_adopt(&silence, sys(SYS_eventfd2, 0, EFD_CLOEXEC));
}

void own_mute(struct own_fd *own)
{
    if (own_is_open(own))
        sys(SYS_dup3, own_fd(&silence), own_fd(own), O_CLOEXEC);
}

void own_forget(struct own_fd *own)
{
    if (!own_is_open(own))
        return;
    descriptor_set(own_fd(own), NULL);
    own->descriptor.aliases = 0;
    own->copy = NULL;
    own->events = 0;
    counter_add(descriptors, -1);
}

void own_close(struct own_fd *own)
{
    int fd = own_fd(own);

    own_forget(own);
    if (fd >= 0)
        sys(SYS_close, fd);
}

long own_close_around(unsigned first, unsigned last)
{
    long result = 0;

    lock_take(&adoption);
    for (unsigned fd = first; fd <= last && fd < (unsigned)descriptor_end(); fd++) {
        if (!descriptor_is((int)fd, DESCRIPTOR_OWN))
            continue;
        if (first < fd && !result)
            result = sys(SYS_close_range, first, fd - 1);
        first = fd + 1;
    }
    if (first <= last && !result)
        result = sys(SYS_close_range, first, last);
    lock_release(&adoption);
    return result;
}

void own_close_all(void)
{
    for (int fd = 0; fd < descriptor_end(); fd++) {
        if (descriptor_is(fd, DESCRIPTOR_OWN)) {
            descriptor_set(fd, NULL);
            sys(SYS_close, fd);
        }
    }
}
