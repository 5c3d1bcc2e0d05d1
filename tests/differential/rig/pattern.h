/* The bytes that cases send: an endless pseudo-random stream, in which a gap or a repeat shows. */
#pragma once

#include <stdint.h>

/* More than a connection buffers while its reader is away, on any path. */
enum { FLOOD_SIZE = 6 * 1024 * 1024 };

void pattern_prepare(void);

/* FLOOD_SIZE bytes of the stream, from `offset` on. */
char *pattern_at(uint64_t offset);

/* The generator behind it, which gives the same numbers on every machine. */
uint64_t next_random(uint64_t *state);
