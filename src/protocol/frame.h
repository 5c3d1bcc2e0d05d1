/*
 * What two processes say on their control channel, after the handshake. Every frame has the same
 * size and is in little-endian order. greeting.h says how this may change.
 */
#pragma once

#include "util/address.h"

enum frame_type {
    /* Pairing: src/peer. */
    FRAME_SEEK = 1, /* I hold one end of this connection; do you hold the other? */
    FRAME_PAIR,     /* the connecting end names the connection and its link */
    FRAME_LANE,     /* where my end of the lane is */
    FRAME_RELEASE,  /* I will never touch this lane again */

    /* One connection: src/connection. */
    FRAME_OFFER,     /* I read the window from whenever you say */
    FRAME_SWITCH,    /* after this many bytes of TCP, read the window */
    FRAME_HAND_BACK, /* these directions return to TCP; if I send, here is what I replay */
    FRAME_REPLAYED,  /* all of the replay is with my kernel */
    FRAME_STUCK,     /* my replay is stuck, and I wait for it, so make room */
    FRAME_RESET,     /* the connection is reset */
    FRAME_LAST,      /* my stream ends here; ask for these directions back when you have read it */
    FRAME_STOPPING,  /* I am about to choose where my replay starts */
    FRAME_CONSUMED,  /* I have read exactly this much of the window */

    /* One lane: src/transport. */
    FRAME_WINDOW_WANTED,
    FRAME_WINDOW,

    /* One link, or the whole route: src/transport. */
    FRAME_LINK,
    FRAME_LINK_FAILED,
    FRAME_MEMORY,
    FRAME_DOORBELL, /* I could not ring, so drain this link */

    /* The control channel itself, between hosts. It is not counted, and is first after a cut. */
    FRAME_RECEIVED, /* I have had `id` frames from you */

    /* Before FRAME_SEEK, where an end has no secret: src/peer/credentials.c. */
    FRAME_CHALLENGE, /* prove that you hold the other end of this connection */
    FRAME_PROOF,
};

enum { PROOF_SIZE = 12 };

/* As the end that speaks sees them. */
enum direction { SENDING = 1, RECEIVING = 2, BOTH_DIRECTIONS = 3 };

static inline unsigned directions_reversed(unsigned directions)
{
    return (directions & SENDING ? RECEIVING : 0) | (directions & RECEIVING ? SENDING : 0);
}

struct window_place {
    uint64_t address;
    uint64_t size;
    uint32_t key;
};

/* One address of one port of an RDMA device. */
struct port_candidate {
    uint8_t gid[16];
    uint32_t megabits;
    uint16_t port; /* a new number each time that a port comes up */
    uint16_t lid;
    uint16_t partition;
    uint16_t links;   /* how many the sender has on that port */
    uint8_t fabric;   /* enum fabric */
    uint8_t mtu;      /* enum ibv_mtu */
    uint8_t distance; /* from the NUMA node of the sender's thread */
    uint8_t needs_global_route;
    uint8_t expected; /* the sender counts this link on that port, until it hears otherwise */
    uint8_t rail;     /* the port's place among its host's, by name */
    uint8_t reserved[2];
};

/* The FRAME_LINKs that make a verbs link, in order. */
enum verbs_step {
    VERBS_CANDIDATE,      /* passive end: one of my addresses */
    VERBS_LAST_CANDIDATE, /* passive end: the last of them */
    VERBS_CHOICE,         /* active end: I take this candidate, from this address and queue pair */
    VERBS_ANSWER,         /* passive end: here is my queue pair, which is ready to receive */
    VERBS_TARGET,         /* each end: write your probe here */
    VERBS_VERDICT,        /* the passive end, and then the active: all of it has arrived */
};

struct frame {
    uint8_t type;
    uint8_t reason;
    uint8_t path; /* enum shunt_path, for frames about a link or a route */
    uint8_t reserved[5];
    uint64_t id; /* of the connection, or of the link */
    union {
        struct {
            struct tuple tuple; /* as the sender sees it */
            uint8_t connector;
            uint8_t context;
            uint8_t paths; /* a bit for each enum shunt_path that the sender can use */
            uint8_t early; /* FRAME_PAIR: no FRAME_SEEK came before it */
            uint64_t link;
        } seek;
        struct {
            struct tuple tuple;
            uint8_t value[PROOF_SIZE]; /* a challenge's nonce, whose `id` is 1 if it answers one */
        } proof;
        struct {
            struct window_place window;
            uint64_t ready_map; /* shm: where the sender wants to hear of events */
            uint32_t slot;
        } lane;
        struct {
            uint8_t tentative; /* until I offer again, I may take an EOF on TCP for true */
        } offer;
        struct {
            uint64_t tcp_bytes;
        } switch_over;
        struct {
            uint64_t from;     /* the replay is this part of the window ... */
            uint64_t end;      /* ... up to here */
            uint64_t consumed; /* of the other direction */
            uint32_t directions;
        } hand_back; /* and FRAME_LAST */
        struct {
            uint64_t accepted; /* into the backlog */
            uint64_t tcp_bytes;
        } reset;
        uint64_t consumed;
        struct window_place window;
        struct {
            struct endpoint endpoint;
            uint8_t last; /* no further address follows */
            uint8_t token[16];
        } link;
        struct {
            uint8_t step;   /* enum verbs_step */
            uint8_t chosen; /* the candidate's place among those sent */
            struct port_candidate address;
            uint32_t queue_pair;
            uint32_t first_packet; /* its sequence number */
        } verbs;
        struct {
            uint8_t step;
            uint32_t wrong; /* a bit for each write of the probe */
            struct window_place target;
        } probe;
        uint8_t body[48];
    };
};

_Static_assert(sizeof(struct frame) == 64, "frames have one size");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8,
               "Shunt supports 64-bit little-endian machines");
