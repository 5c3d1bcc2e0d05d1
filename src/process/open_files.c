#include "process/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/select.h>

#include "base/descriptors.h"
#include "base/real.h"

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

void open_files_each(void (*visit)(int fd))
{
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
