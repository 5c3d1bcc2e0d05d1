#include "runtime/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "runtime/descriptors.h"
#include "runtime/fork_lock.h"
#include "runtime/real.h"
#include "util/clock.h"

/* The size that the kernel gives a process's table of descriptors at first. */
enum { FIRST_TABLE_SIZE = 64 };

static int number_of(const char *name)
{
    int number = 0;

    if (*name == '.')
        return -1;
    for (; *name; name++)
        number = number * 10 + (*name - '0');
    return number;
}

static void try_numbers(int first, file_visitor *visit, void *argument)
{
    struct pollfd entries[FIRST_TABLE_SIZE];

    for (int i = 0; i < FIRST_TABLE_SIZE; i++)
        entries[i] = (struct pollfd){.fd = first + i};

    bool polled = sys(SYS_ppoll, entries, FIRST_TABLE_SIZE, &(struct timespec){0}) >= 0;
    for (int i = 0; i < FIRST_TABLE_SIZE; i++)
        if (polled ? !(entries[i].revents & POLLNVAL) : sys(SYS_fcntl, first + i, F_GETFD) >= 0)
            visit(first + i, argument);
}

/* In a mount or pid namespace that has no /proc of its own. */
static void try_every_number(file_visitor *visit, void *argument)
{
    struct rlimit limit = {.rlim_max = KERNEL_TABLE_PROBE_MAX};

    if (kernel_table_exceeds(KERNEL_TABLE_PROBE_MAX))
        getrlimit(RLIMIT_NOFILE, &limit);
    for (uint64_t first = 0; first < min_u64(limit.rlim_max, DESCRIPTOR_LIMIT);
         first += FIRST_TABLE_SIZE)
        try_numbers((int)first, visit, argument);
}

/* A listing that lacks the folder's own descriptor is not this process's. */
static bool try_proc(file_visitor *visit, void *argument)
{
    long folder = sys(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char buffer[2048];
    bool genuine = false;

    if (folder < 0)
        return false;
    for (long size = 0; (size = sys(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(buffer + offset);
            int fd = number_of(entry->d_name);

            if (fd == folder)
                genuine = true;
            else if (fd >= 0)
                visit(fd, argument);
            offset += entry->d_reclen;
        }
    }
    sys(SYS_close, folder);
    return genuine;
}

void open_files_each(file_visitor *visit, void *argument)
{
    /* Every process does this as it starts, and /proc would add a tenth to a small one's start. */
    if (!kernel_table_exceeds(FIRST_TABLE_SIZE))
        try_numbers(0, visit, argument);
    else if (!try_proc(visit, argument))
        try_every_number(visit, argument);
}

static _Atomic bool has_ring;

void open_files_note_ring(void)
{
    has_ring = true;
}

static void note_if_ring(int fd, void *unused)
{
    static const char ring[] = "anon_inode:[io_uring]";
    char path[sizeof "/proc/thread-self/fd/2147483647"];
    char name[sizeof ring] = "";

    (void)unused;
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    sys(SYS_readlinkat, AT_FDCWD, path, name, sizeof name - 1);
    if (strcmp(name, ring) == 0)
        has_ring = true;
}

bool open_files_have_ring(void)
{
    static _Atomic uint64_t next_look;

    if (!has_ring && !time_until(next_look)) {
        next_look = deadline_after(RECHECK_SOON);
        WITH_FORK_LOCK((open_files_each(note_if_ring, NULL), 0));
    }
    return has_ring;
}
