/* The calls that make, connect and shut down a socket. The kernel does the work; Shunt follows. */
#pragma once

#include <sys/socket.h>

/* After the kernel has made `fd`. Its number must be out of the table. */
void connection_created(int fd, int domain, int type, int protocol);
void connection_accepted(int fd, int listener, int flags);
void connection_listening(int fd);

/* These return a negative errno, or NOT_OURS. */
long connection_connect(int fd, const struct sockaddr *address, socklen_t size);
long connection_shutdown(int fd, int how);
