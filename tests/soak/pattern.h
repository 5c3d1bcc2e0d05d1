/*
 * Every byte is a function of its stream and its offset. The streams start at different places in
 * one cycle of random bytes, which lies in a file. So sending costs no work, and sendfile can do
 * it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "support.h"

struct shared_file pattern_create(void);
void pattern_open(const char *path);

/* Where the stream's bytes from `offset` on are in the file. At least CALL_MAX of them follow. */
size_t pattern_position(unsigned stream, uint64_t offset);
const char *pattern_at(unsigned stream, uint64_t offset);

/*
 * Returns how far after `offset` these bytes belong in the stream, which is negative for a repeat.
 * Returns 0 if they are too few to tell, or are not from the cycle.
 */
long pattern_find(unsigned stream, uint64_t offset, const char *bytes, size_t size);
