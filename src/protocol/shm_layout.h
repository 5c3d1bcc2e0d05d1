/*
 * What two processes on one host share. Each has one sealed memory file for the other, and an
 * address is an offset in it. The peer can write anything anywhere in both, at any time.
 */
#pragma once

#include "protocol/limits.h"
#include "protocol/wake.h"

enum { SHM_CHUNKS = 128 };

_Static_assert(BACKLOG_USUAL / CHUNK_SIZE <= SHM_CHUNKS, "a block names every chunk of a backlog");

/* Two lines, since processors fetch lines in pairs. */
#define APART _Alignas(2 * CACHE_LINE)

/*
 * One direction of a connection. Both are in the connecting end's file, its own first, so that it
 * can wait on them before the other end has answered. The chunks are in their sender's file.
 */
struct shm_block {
    APART _Atomic uint64_t end;
    struct wake_request
        wakes[SIDES];              /* the reader's, on the line that the sender has just written */
    _Atomic uint64_t arrival_time; /* by ticks_now, of the byte at `timed_offset` */
    _Atomic uint64_t timed_offset; /* the reader's */

    /* Until the reader sets this, the sender need not fetch the line above before it writes it. */
    APART _Atomic bool is_timed;

    APART _Atomic uint64_t credited;

    APART _Atomic uint64_t writable_at; /* the credit that a waiting sender wants to hear of */
    _Atomic uint64_t mark;

    APART _Atomic uint32_t chunks[SHM_CHUNKS]; /* addresses, in units of CHUNK_SIZE */
};

enum { SLOTS_PER_WORD = 64, WORDS_PER_GROUP = 8, GROUP_SLOTS = SLOTS_PER_WORD * WORDS_PER_GROUP };

/* Which of a link's lanes have events, in the file of the process that reads it. */
struct shm_ready_map {
    APART _Atomic uint64_t groups; /* a bit for each line of `slots` */
    _Atomic uint32_t armed;        /* somebody sleeps on the doorbell */

    APART _Atomic uint64_t slots[LINK_SLOTS / SLOTS_PER_WORD];
};

#define BLOCKS_BUFFER (2 * KIB)
#define READY_MAP_BUFFER (4 * KIB)

_Static_assert(2 * sizeof(struct shm_block) <= BLOCKS_BUFFER, "two blocks fit their buffer");
_Static_assert(sizeof(struct shm_ready_map) <= READY_MAP_BUFFER, "a map fits its buffer");
