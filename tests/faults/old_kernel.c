/* Makes the kernel look older than Linux 6.16, whose Unix sockets can refuse descriptors. */
#include <errno.h>

#include "runtime/unix_socket.h"

int __real_sys_set_option(int fd, int level, int name, int value);
int __wrap_sys_set_option(int fd, int level, int name, int value);

int __wrap_sys_set_option(int fd, int level, int name, int value)
{
    if (level == SOL_SOCKET && name == SO_PASSRIGHTS)
        return -ENOPROTOOPT;
    return __real_sys_set_option(fd, level, name, value);
}
