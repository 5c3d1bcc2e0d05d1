/*
 * Traffic that its reader can check. Every byte is a hash of its stream and its 64-bit offset, so a
 * gap, a repeat or a byte from another connection shows at the place where it happens.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PATTERN_CHUNK = 64 * 1024 };

/* One direction of a connection. */
struct pattern {
    uint64_t seed;
    uint64_t offset;
};

/* Both ends know the ports, so they agree on a pattern without exchanging a byte. */
struct pattern pattern_between(uint16_t from_port, uint16_t to_port);

/*
 * The next `size` bytes, at most PATTERN_CHUNK, valid until this thread's next call. The caller
 * adds to the offset as many as it could send.
 */
const void *pattern_peek(const struct pattern *pattern, size_t size);

/* Steps over `size` received bytes, at most PATTERN_CHUNK, or dies if they are not the next. */
void pattern_check(struct pattern *pattern, const void *received, size_t size);
