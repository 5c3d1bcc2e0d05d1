/* Sizes that both ends of a lane must agree on. */
#pragma once

#include "util/compiler.h"

#define CHUNK_SIZE (16 * KIB)

/* A window grows past this only between hosts, and only if the path needs it. */
#define WINDOW_USUAL MIB
#define WINDOW_MAX (4 * MIB)

/* A backlog holds one chunk more than its window, since the oldest may be partly credited ... */
#define BACKLOG_USUAL (WINDOW_USUAL + CHUNK_SIZE)

/* ... except at the very top, where immediate data could not tell a whole window's credit from
 * none. */
#define BACKLOG_MAX (WINDOW_MAX - CHUNK_SIZE)

/* As many as a page of bits can name. Slot 0 is no lane. */
enum { LINK_SLOTS = 28672 };

/* A call that leaves TCP saves about as much as this many bytes that do. */
#define WORTH_OF_A_CALL (16 * KIB)

/* What must leave TCP to make up for an RDMA link. Both ends must use the same, so as to meet. */
#define WORTH_OF_A_LINK (16 * MIB)
