/*
 * What two processes on one host share. Each has one sealed memory file for the other, and an
 * address is an offset in it. The peer can write anything anywhere in both, at any time.
 */
#pragma once

#include "transport/channel.h"

/* Two lines, since processors fetch lines in pairs. */
#define APART _Alignas(2 * CACHE_LINE)

/* One direction of a connection, in its sender's file. */
struct shm_block {
    APART _Atomic uint64_t end;
    _Atomic uint32_t bell; /* the reader's, on the line that the sender has just written */

    APART _Atomic uint64_t credited;

    APART _Atomic uint64_t writable_at; /* the credit that a waiting sender wants to hear of */
    _Atomic uint64_t farewell;

    APART _Atomic uint32_t chunks[BACKLOG_SLOTS]; /* addresses, in units of CHUNK_SIZE */
};

enum { SLOTS_PER_WORD = 64, WORDS_PER_GROUP = 8, GROUP_SLOTS = SLOTS_PER_WORD * WORDS_PER_GROUP };

/* Which of a link's channels have news, in the file of the process that reads it. */
struct shm_ready_map {
    APART _Atomic uint64_t groups; /* a bit for each line of `slots` */
    _Atomic uint32_t armed;        /* somebody sleeps on the doorbell */

    APART _Atomic uint64_t slots[LINK_SLOTS / SLOTS_PER_WORD];
};

#define BLOCK_BUFFER KIB
#define READY_MAP_BUFFER (4 * KIB)

_Static_assert(sizeof(struct shm_block) <= BLOCK_BUFFER, "a block fits its buffer");
_Static_assert(sizeof(struct shm_ready_map) <= READY_MAP_BUFFER, "a map fits its buffer");
