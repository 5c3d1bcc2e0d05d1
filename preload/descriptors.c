/* Closing and duplicating descriptors. */
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "hook.h"
#include "process/files.h"
#include "socket/options.h"

EXPORT int close(int fd)
{
    return (int)METERED(descriptor_get(fd), SERVE_IO(fd, files_close(fd), REAL(close)(fd)));
}

EXPORT int close_range(unsigned first, unsigned last, int flags)
{
    return (int)SERVE(files_close_range(first, last, flags),
                      to_libc(sys(SYS_close_range, first, last, flags)));
}

EXPORT void closefrom(int first)
{
    unsigned from = first < 0 ? 0 : (unsigned)first;
    long result = 0;

    RUN_AS_CALL(result = files_close_range(from, UINT_MAX, 0));
    if (result == 0)
        return;
    /* The kernel lacks close_range, so Shunt's own descriptors are stepped over one by one. */
    int end = !real_exists(REAL(closefrom)) ? getdtablesize()
              : result == NOT_OURS          ? 0
                                            : descriptor_end();
    for (; from < (unsigned)end; from++)
        close((int)from);
    REAL(closefrom)((int)from);
}

EXPORT int dup(int fd)
{
    return (int)RETRY_ON_EMFILE(-1, SERVE_FD(fd, files_duplicate(fd, F_DUPFD, 0), REAL(dup)(fd)));
}

EXPORT int dup2(int source, int target)
{
    return (int)SERVE(files_replace(source, target, 0), REAL(dup2)(source, target));
}

EXPORT int dup3(int source, int target, int flags)
{
    return (int)SERVE(files_replace(source, target, flags), REAL(dup3)(source, target, flags));
}

static long control(int fd, int command, long argument)
{
    if (descriptor_is(fd, DESCRIPTOR_OWN))
        return thread.internal ? NOT_OURS : -EBADF;
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return files_duplicate(fd, command, (int)argument);
    return command == F_SETFL ? options_set_file_flags(fd, (int)argument) : NOT_OURS;
}

EXPORT int fcntl(int fd, int command, ...)
{
    va_list arguments;

    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    return (int)RETRY_ON_EMFILE(
        -1, SERVE_FD(fd, control(fd, command, argument), REAL(fcntl)(fd, command, argument)));
}

int fcntl64(int fd, int command, ...) ALIAS_OF(fcntl);
