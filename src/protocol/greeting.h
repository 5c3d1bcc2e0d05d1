/*
 * What processes say before their first frame. The hello, and the greeting up to its version, are
 * the same in every version, so that two versions can at least tell each other apart.
 *
 * Two versions stay on TCP with each other, so the wire grows in two other ways:
 *
 * - A frame that a peer can do without has FRAME_OPTIONAL in its type, and is sent to anyone.
 *   A peer that does not know it skips it. Any other unknown frame is a protocol error.
 * - Anything else gets a bit in FEATURES, and is used only with a peer that announced the same bit.
 */
#pragma once

#include "protocol/frame.h"

#define HELLO_MAGIC "SHUNTHLO"
#define NEIGHBOUR_MAGIC "SHUNTNBR"
#define REFUSAL_MAGIC "SHUNTNAK"
#define GREETING_MAGIC "SHUNTCTL"

enum { PROTOCOL_VERSION = 3, FRAME_OPTIONAL = 0x80 };

/* The bits that this release announces. None is assigned yet, and none may ever be reused. */
#define FEATURES UINT32_C(0)

enum { MAGIC_SIZE = 8, MAC_SIZE = 16, KEY_SIZE = 32 };

/* A datagram from the accepting end: "dial me". */
struct hello {
    char magic[MAGIC_SIZE];
    uint64_t identity;
    struct tuple tuple; /* as the sender sees it */
    uint16_t port;      /* of its control listener, between hosts; in network byte order */
    uint8_t reserved[2];
    uint8_t mac[MAC_SIZE]; /* between hosts */
};

struct socket_file {
    uint64_t device;
    uint64_t inode;
};

/* The same to another network namespace: "if we share a host, dial me in SHUNT_RUN_DIR". */
struct neighbour_hello {
    char magic[MAGIC_SIZE];
    uint64_t identity;
    struct tuple tuple;
    char boot[20];           /* the start of the kernel's boot_id */
    struct socket_file file; /* zeros if there is none */
    uint8_t mac[MAC_SIZE];
};

/* Between hosts, the answer to a hello that leads nowhere. It is shorter than that hello. */
struct refusal {
    char magic[MAGIC_SIZE];
    struct tuple tuple; /* as the sender sees it */
    uint32_t reason;
};

/* The first bytes each way on a control channel. */
struct greeting {
    char magic[MAGIC_SIZE];
    uint32_t version;
    uint32_t features; /* between hosts, the keys cover these, so nobody can strip one */
    uint64_t identity;
    uint8_t nonce[24];
    uint64_t succeeds;  /* the name of the channel that a dialler resumes, or 0 */
    uint8_t is_vouched; /* the sender has no secret, so both ends must prove each connection */
    uint8_t reserved[7];
};

/* Within a host, only the frame is sent. Between hosts, an all-zero frame comes first, as proof. */
struct record {
    struct frame frame;
    uint8_t mac[MAC_SIZE];
};

_Static_assert(sizeof(struct hello) == 72, "a hello has no padding");
_Static_assert(sizeof(struct neighbour_hello) == 104, "nor has a neighbour's");
_Static_assert(sizeof(struct greeting) == sizeof(struct frame), "a greeting is as long as a frame");
