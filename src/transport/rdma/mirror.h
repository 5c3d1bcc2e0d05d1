/*
 * A channel between hosts: the sender writes its backlog into a ring in the reader's memory, and
 * each write carries a 32-bit note. The rings grow and shrink by frames on the control channel.
 * How a write travels is the business of the link's wire: verbs or rsocket.
 *
 * The link's lock guards a mirror, except where a field says otherwise.
 */
#pragma once

#include "transport/channel.h"

#define RING_MIN (4 * KIB)
#define RING_MAX WINDOW_MAX
#define CREDIT_UNIT UINT64_C(512)

/* The note's fields. */
enum {
    NOTE_SLOT_MASK = (1 << 15) - 1,
    NOTE_PARITY = 1 << 15,  /* changes when the sender moves to a new ring */
    NOTE_THRIFTY = 1 << 16, /* the sender is short of buffers, and needs credit early */
    NOTE_CREDIT_SHIFT = 17, /* what has been consumed the other way, in units, wrapping */
    NOTE_CREDIT_MASK = (1 << 12) - 1,
    NOTE_WIRE_SHIFT = 29, /* the rest is the wire's */
};

_Static_assert(LINK_SLOTS <= NOTE_SLOT_MASK + 1, "a note can name any slot");
_Static_assert(NOTE_CREDIT_MASK *CREDIT_UNIT >= RING_MAX, "a credit cannot wrap unnoticed");

enum { WRITE_PARTS_MAX = 4 };

struct wire_write {
    uint64_t offset; /* in the backlog */
    size_t size;     /* spans no more chunks than the link's `parts` */
    uint64_t address;
    uint32_t key;
    uint32_t note;
};

struct mirror;

/* All under the link's lock, while it is ready. */
struct wire {
    /* Whether a write may go now. `size` is given as 0 if its note must not wait. */
    bool (*admits)(struct mirror *mirror, size_t size);
    void (*post)(struct mirror *mirror, const struct wire_write *write);
    /* Whether none of the mirror's writes can still reach the peer. If not, it sees to that. */
    bool (*has_delivered)(struct mirror *mirror);
};

struct mirror_link {
    struct link link;
    const struct wire *wire;
    struct pool *pool;
    unsigned parts;
    struct mirror *queue; /* those that wait for the wire */
    unsigned stalled;     /* those that wait for the wire or for credit: together, one ward */
};

enum stall { STALL_NONE, STALL_WIRE, STALL_CREDIT };

struct mirror {
    struct channel channel;
    _Atomic uint64_t landed;
    _Atomic uint64_t credited;
    _Atomic uint32_t bell;

    struct {
        struct window_place ring; /* size 0: not connected, or quiescing */
        uint32_t note;            /* the peer's slot, and the parity */
        uint64_t posted;
        bool note_due; /* a write must go even if it has no bytes */
        bool said_thrifty;
        bool asking; /* for a larger ring */
        bool refused;
        enum stall stall;
        struct mirror *prev, *next;

        /* The wire's. */
        uint64_t last_write;
        unsigned burst; /* writes since the peer last sent bytes */
        bool merging;   /* small writes wait for the completion of the last */
    } out;

    struct {
        /* Changed under both the socket's lock and the link's. */
        struct buffer ring;
        struct buffer offered;

        uint32_t parity;
        _Atomic bool moved; /* from `moved_at` on, the bytes are in `offered` */
        uint64_t moved_at;
        _Atomic uint64_t consumed; /* set under the socket's lock */
        _Atomic uint64_t reported;
        _Atomic bool peer_is_thrifty;

        /* The socket's lock guards these. */
        int node;
        uint64_t wanted;
        uint64_t landed_at_sweep;
        unsigned quiet_sweeps;
    } in;
};

INLINE struct mirror_link *mirror_link_of(const struct mirror *mirror)
{
    return (struct mirror_link *)mirror->channel.link;
}

extern const struct channel_operations mirror_operations;

/* For wires. */

/* Checks a write's note, and returns the ring that its bytes belong in; or NULL to drop it. */
const struct buffer *mirror_expect(struct mirror *mirror, uint32_t note, size_t size);

/* Its bytes are in place. */
void mirror_arrive(struct mirror *mirror, uint32_t note, size_t size);

/* The wire may admit more. */
void mirror_resume(struct mirror_link *link);

/* Between the files of the mirror. */

/* Posts what it can. If it has to stop, the link's news will carry on. */
void mirror_flush(struct mirror *mirror);
void mirror_send_note(struct mirror *mirror);
void mirror_set_stall(struct mirror *mirror, enum stall stall);

/* Under the socket's lock alone. */
void mirror_finish_move(struct mirror *mirror);
bool mirror_take_frame(struct channel *channel, const struct frame *frame);
bool mirror_sweep(struct channel *channel);

INLINE struct window_place mirror_place_of(const struct buffer *ring)
{
    return (struct window_place){buffer_address(ring), buffer_size(ring), ring->slab->remote_key};
}

INLINE bool mirror_is_ring_size(uint64_t size)
{
    return size >= RING_MIN && size <= RING_MAX && !(size & (size - 1));
}
