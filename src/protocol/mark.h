/*
 * A mark is one word in a sender's shared memory that says how far it has handed back. It stands in
 * for frames that have not been read yet, or that a sender which dies may never have sent.
 */
#pragma once

#include <stdint.h>

#define MARK_NONE UINT64_C(0)
#define MARK_STOPPING UINT64_C(1)    /* it may have read its last credit */
#define MARK_REPLAY_FROM UINT64_C(2) /* plus the offset at which its replay starts */

/* These are added to one of the above. */
#define MARK_ON_TCP (UINT64_C(1) << 63)  /* from now on, TCP's ending is the true one */
#define MARK_LEAVING (UINT64_C(1) << 62) /* it may read its own window no more */
#define MARK_RESETS (UINT64_C(1) << 61)  /* its death would reset, only in case bytes were lost */
#define MARK_FLAGS (MARK_ON_TCP | MARK_LEAVING | MARK_RESETS)
