#pragma once

#include "util/compiler.h"

/*
 * Whether the kernel has reported a one-shot registration, which only /proc can tell. True stays
 * true until the program arms it again; false may be stale at once. It costs O(members).
 */
bool one_shot_is_spent(int set_fd, int fd, uint64_t inode);
