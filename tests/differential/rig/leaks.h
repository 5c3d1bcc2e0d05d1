/* Checks that closed connections leave nothing behind in their process. */
#pragma once

#include "rig/puppet.h"

void leaks_prepare(void);

/* Remembers a socket, so that a hidden duplicate of it can be found later. */
void leaks_watch(int fd);

/* Waits until no watched socket or window is left, and notes the program's descriptors. */
void check_for_leaks(struct end *end);

/* Takes seconds, because links and slabs are kept for a while in case they are needed again. */
void await_empty_pool(struct end *end);

/* Shunt's own descriptors included. */
int count_descriptors(void);
int descriptor_limit(void);
