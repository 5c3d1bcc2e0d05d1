/*
 * What two processes say on their control channel, after the handshake. Every frame has the same
 * size and is in little-endian order. A change here needs a new PROTOCOL_VERSION.
 */
#pragma once

#include "base/address.h"

enum { PROTOCOL_VERSION = 1 };

enum frame_type {
    /* Pairing: src/peer. */
    FRAME_SEEK = 1, /* I hold one end of this connection; do you hold the other? */
    FRAME_PAIR,     /* the connecting end names the connection and its link */
    FRAME_CHANNEL,  /* where my end of the channel is */
    FRAME_RELEASE,  /* I will never touch this channel again */

    /* The stream: src/stream. */
    FRAME_OFFER,     /* I read the window from whenever you say */
    FRAME_SWITCH,    /* after this many bytes of TCP, read the window */
    FRAME_HAND_BACK, /* my side of the window has ended, and I replay part of it on TCP */
    FRAME_REPLAYED,  /* all of the replay is with my kernel */
    FRAME_HURRY,     /* my replay is stuck; skip what your window already holds */
    FRAME_RESET,     /* the stream is cut */

    /* One channel: src/transport. */
    FRAME_WINDOW_WANTED,
    FRAME_WINDOW,

    /* One link, or the whole route: src/transport. */
    FRAME_LINK,
    FRAME_LINK_FAILED,
    FRAME_MEMORY,
};

struct window_place {
    uint64_t address;
    uint64_t size;
    uint32_t key;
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
            uint64_t link;
        } seek;
        struct {
            struct window_place window;
            uint64_t ready_map; /* shm: where the sender wants to hear of news */
            uint32_t slot;
        } channel;
        struct {
            uint64_t tcp_bytes;
        } switch_over;
        struct {
            uint64_t from;     /* the replay is this part of the window ... */
            uint64_t end;      /* ... up to here */
            uint64_t consumed; /* of the other direction */
        } hand_back;
        struct window_place window;
        struct {
            struct endpoint endpoint;
            uint8_t last; /* no further address follows */
            uint8_t token[16];
        } link;
        uint8_t body[48];
    };
};

_Static_assert(sizeof(struct frame) == 64, "frames have one size");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8,
               "Shunt supports 64-bit little-endian machines");
