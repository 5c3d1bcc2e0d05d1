/* Making, connecting and configuring sockets. */
#include <stdarg.h>
#include <sys/ioctl.h>

#include "hook.h"
#include "process/dormant.h"
#include "process/files.h"
#include "process/lifecycle.h"
#include "shunt.h"
#include "socket/options.h"
#include "socket/setup.h"

static void track_created(int fd, int domain, int type, int protocol)
{
    bool is_tcp = socket_kind_is_tcp(domain, type, protocol);

    if (!lifecycle_load()) {
        dormant_note_socket(fd, is_tcp);
        return;
    }
    files_forget(fd);
    if (is_tcp)
        socket_created(fd, type);
}

EXPORT int socket(int domain, int type, int protocol)
{
    int fd = METERED(domain == AF_INET || domain == AF_INET6,
                     RETRY_ON_EMFILE(-1, REAL(socket)(domain, type, protocol)));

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

static void track_accepted(int fd, int listener, int flags, const struct sockaddr *remote)
{
    if (!lifecycle_load()) {
        dormant_note_connection(listener);
        return;
    }
    files_forget(fd);
    socket_accepted(fd, listener, flags, remote);
}

/* Each form keeps its own system call, since a sandbox may allow only that. */
static int accept_by(bool has_flags, int listener, __SOCKADDR_ARG address, socklen_t *size,
                     int flags)
{
    socklen_t room = address.__sockaddr__ && size ? *size : 0;
    int fd = METERED(descriptor_get(listener),
                     RETRY_ON_EMFILE(-1, has_flags ? REAL(accept4)(listener, address, size, flags)
                                                   : REAL(accept)(listener, address, size)));

    if (fd >= 0)
        RUN_AS_CALL(track_accepted(fd, listener, flags,
                                   room && *size <= room ? address.__sockaddr__ : NULL));
    return fd;
}

EXPORT int accept(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
    return accept_by(false, listener, address, size, 0);
}

EXPORT int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
    return accept_by(true, listener, address, size, flags);
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    if (unlikely(process.dormant))
        dormant_note_connection(fd);
    return (int)SERVE_METERED(fd, socket_connect(fd, address.__sockaddr__, size),
                              REAL(connect)(fd, address, size));
}

EXPORT int shutdown(int fd, int how)
{
    return (int)SERVE_METERED(fd, socket_shutdown(fd, how), REAL(shutdown)(fd, how));
}

EXPORT int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    return (int)METERED(descriptor_get(fd),
                        SERVE_IF(descriptor_get(fd) || level == SOL_SHUNT,
                                 options_get(fd, level, name, value, size),
                                 REAL(getsockopt)(fd, level, name, value, size)));
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    return (int)SERVE_METERED(fd, options_set(fd, level, name, value, size),
                              REAL(setsockopt)(fd, level, name, value, size));
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return (int)SERVE_METERED(fd, options_ioctl(fd, request, argument),
                              REAL(ioctl)(fd, request, argument));
}
