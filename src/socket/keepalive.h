/*
 * Keepalive on a kernel's socket that is idle because its bytes go over RDMA. Without probes, a
 * firewall would forget the connection, and the program's own keepalive would count from the wrong
 * moment. So Shunt overrides the options: it probes often, and has the kernel give up when the peer
 * has been silent for as long as the program's values allow. All under the socket's lock.
 */
#pragma once

#include "socket/socket.h"

/* False if it is too early, since the kernel still has bytes that the program's values govern. */
bool keepalive_override(struct socket *socket);
void keepalive_restore(struct socket *socket);

/* Where the program's own value is kept, if that option is overridden; or NULL. */
const int *keepalive_own_value(const struct socket *socket, int level, int name);

/* These two need no lock. The second is false only if nobody has overridden the options. */
bool keepalive_is_option(int level, int name);
bool keepalive_looks_overridden(int fd);
