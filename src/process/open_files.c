#include "process/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/select.h>

#include "base/descriptors.h"
#include "base/real.h"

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

static void try_each_number(void (*visit)(int fd))
{
    for (int fd = 0; fd < FD_SETSIZE || fd < descriptor_end(); fd++)
        if (sys(SYS_fcntl, fd, F_GETFD) >= 0)
            visit(fd);
}

/* Every process does this as it starts, and /proc would add a tenth to the start of a small one. */
static bool try_first_table(void (*visit)(int fd))
{
    struct pollfd entries[FIRST_TABLE_SIZE];

    for (int fd = 0; fd < FIRST_TABLE_SIZE; fd++)
        entries[fd] = (struct pollfd){.fd = fd};
    if (kernel_table_exceeds(FIRST_TABLE_SIZE) ||
        sys(SYS_ppoll, entries, FIRST_TABLE_SIZE, &(struct timespec){0}) < 0)
        return false;
    for (int fd = 0; fd < FIRST_TABLE_SIZE; fd++)
        if (!(entries[fd].revents & POLLNVAL))
            visit(fd);
    return true;
}

void open_files_each(void (*visit)(int fd))
{
    if (try_first_table(visit))
        return;

    long folder = sys(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char buffer[2048];

    if (folder < 0) {
        try_each_number(visit);
        return;
    }
    for (long size = 0; (size = sys(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(buffer + offset);
            int fd = number_of(entry->d_name);

            if (fd >= 0 && fd != folder)
                visit(fd);
            offset += entry->d_reclen;
        }
    }
    sys(SYS_close, folder);
}
