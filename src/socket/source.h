/*
 * The file that a sendfile reads. A disk may take seconds, so the socket's lock is held only for
 * bytes that are already in memory.
 */
#pragma once

#include "socket/transfer.h"

/*
 * Without the lock. Whether the file has bytes to send, which a plain read can fetch. It cuts the
 * transfer down to what the file holds, so its size is 0 if there are none.
 */
bool source_measure(struct transfer *transfer);

/* Under the lock: reads what needs no wait, and counts it as done. 0 says nothing about why. */
size_t source_read_now(struct transfer *transfer, const struct iovec *parts, size_t count);

/* Without the lock: copies the next bytes, but leaves them to be read again. */
long source_peek(const struct transfer *transfer, char *buffer, size_t size);

/* Counts bytes that were peeked at as done. */
void source_skip(struct transfer *transfer, size_t size);
