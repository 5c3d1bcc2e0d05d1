/* TCP's rules for sending and receiving. These return a count, a negative errno or NOT_OURS. */
#pragma once

#include "socket/transfer.h"

/* One buffer on a connection that is fully upgraded, if it takes no wait. Otherwise NOT_OURS. */
long send_quickly(int fd, const void *buffer, size_t size, int flags);
long receive_quickly(int fd, void *buffer, size_t size, int flags);

long send_transfer(struct transfer *transfer);
long receive_transfer(struct transfer *transfer);
