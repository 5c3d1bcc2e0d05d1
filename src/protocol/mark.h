/*
 * A mark is one word in a sender's shared memory that says how far it has handed back. It stands in
 * for frames that have not been read yet, or that a sender which dies may never have sent.
 */
#pragma once

#include <stdint.h>

#define MARK_NONE UINT64_C(0)
#define MARK_STOPPING UINT64_C(1)         /* it may have read its last credit */
#define MARK_REPLAY_FROM UINT64_C(2)      /* plus the offset at which its replay starts */
#define MARK_REPLAYED (UINT64_C(1) << 63) /* added once all of that is with its kernel */
#define MARK_LEAVING (UINT64_C(1) << 62)  /* added if it may read its own window no more */
#define MARK_FLAGS (MARK_REPLAYED | MARK_LEAVING)
