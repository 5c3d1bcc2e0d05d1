/* Making, connecting and configuring sockets. */
#include <stdarg.h>
#include <sys/ioctl.h>

#include "hook.h"
#include "process/files.h"
#include "process/lifecycle.h"
#include "socket/options.h"
#include "socket/setup.h"

static void track_created(int fd, int domain, int type, int protocol)
{
    lifecycle_load();
    files_forget(fd);
    socket_created(fd, domain, type, protocol);
}

EXPORT int socket(int domain, int type, int protocol)
{
    int fd = REAL(socket)(domain, type, protocol);

    if (fd >= 0)
        RUN_AS_CALL(track_created(fd, domain, type, protocol));
    return fd;
}

EXPORT int listen(int fd, int backlog)
{
    int result = REAL(listen)(fd, backlog);

    if (result == 0)
        RUN_AS_CALL(socket_listening(fd));
    return result;
}

static void track_accepted(int fd, int listener, int flags)
{
    lifecycle_load();
    files_forget(fd);
    socket_accepted(fd, listener, flags);
}

static int accepted(int fd, int listener, int flags)
{
    if (fd >= 0)
        RUN_AS_CALL(track_accepted(fd, listener, flags));
    return fd;
}

EXPORT int accept(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
    return accepted(REAL(accept)(listener, address, size), listener, 0);
}

EXPORT int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
    return accepted(REAL(accept4)(listener, address, size, flags), listener, flags);
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    return (int)SERVE_FD(fd, socket_connect(fd, address.__sockaddr__, size),
                         REAL(connect)(fd, address, size));
}

EXPORT int shutdown(int fd, int how)
{
    return (int)SERVE_FD(fd, socket_shutdown(fd, how), REAL(shutdown)(fd, how));
}

EXPORT int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    return (int)SERVE_FD(fd, options_get(fd, level, name, value, size),
                         REAL(getsockopt)(fd, level, name, value, size));
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    return (int)SERVE_FD(fd, options_set(fd, level, name, value, size),
                         REAL(setsockopt)(fd, level, name, value, size));
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return (int)SERVE_FD(fd, options_ioctl(fd, request, argument),
                         REAL(ioctl)(fd, request, argument));
}
