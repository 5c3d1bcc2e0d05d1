/* Socket options, ioctls and file flags. These return 0, a negative errno or NOT_OURS. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

long options_get(int fd, int level, int name, void *value, socklen_t *size);
long options_set(int fd, int level, int name, const void *value, socklen_t size);
long options_ioctl(int fd, unsigned long request, void *argument);
long options_set_file_flags(int fd, int flags);
