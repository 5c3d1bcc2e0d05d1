/*
 * Every key between hosts is a keyed hash of a *subject*, under the cluster's secret. A process
 * that has the secret works it out. One that has not asks `shunt vouch`, which answers only the
 * user who owns the subject's TCP connection. Both ends of that connection get the same key.
 */
#pragma once

#include <stddef.h>
#include <string.h>

#include "protocol/greeting.h"

#define SUBJECT_MAGIC "SHUNTKY3"

/* One for the secret, and one for the second that is accepted while it is being changed. */
enum { SECRETS = 2 };

struct keys {
    uint8_t of[SECRETS][KEY_SIZE];
};

enum subject_kind { SUBJECT_HELLO = 1, SUBJECT_CHANNEL, SUBJECT_CONNECTION };

/* The second keeps a process that holds both ends from being shown its own proofs. */
struct channel_binding {
    uint8_t digest[KEY_SIZE]; /* of the control channel's subject */
    uint8_t connector_has_dialled;
};

struct subject {
    char magic[MAGIC_SIZE];
    struct tuple tuple; /* as the asker sees it */
    uint32_t kind;
    union {
        uint8_t body[2 * sizeof(struct greeting)];
        struct hello hello;           /* whose key is its MAC */
        struct greeting greetings[2]; /* the dialler's, and the listener's */
        struct {
            uint8_t nonces[2][PROOF_SIZE]; /* the connecting end's, and the accepting end's */
            struct channel_binding channel;
        } connection;
    };
};

/* Each is one message on a SOCK_SEQPACKET socket. */
struct vouch_request {
    uint64_t id;
    struct subject subject;
};

struct vouch_answer {
    uint64_t id;
    uint64_t is_granted;
    struct keys keys;
};

_Static_assert(sizeof(struct subject) == 176, "a subject has no padding");

/* libsodium's crypto_generichash, which is BLAKE2b. */
typedef int hash_function(unsigned char *out, size_t out_size, const unsigned char *text,
                          unsigned long long size, const unsigned char *key, size_t key_size);

static inline struct subject subject_about(enum subject_kind kind, const struct tuple *tuple)
{
    struct subject subject = {.tuple = *tuple, .kind = kind};

    memcpy(subject.magic, SUBJECT_MAGIC, MAGIC_SIZE);
    return subject;
}

/* `master` is the hash of a secret, or NULL for a digest that anybody can work out. */
static inline void subject_hash(hash_function *hash, const struct subject *subject,
                                const uint8_t *master, uint8_t out[KEY_SIZE])
{
    struct subject text = *subject;
    size_t key_size = master ? KEY_SIZE : 0;

    if (memcmp(&text.tuple.local, &text.tuple.remote, sizeof text.tuple.local) > 0)
        text.tuple = tuple_reversed(&text.tuple);
    memset(out, 0, KEY_SIZE);
    if (text.kind == SUBJECT_HELLO)
        hash(out, MAC_SIZE, text.body, offsetof(struct hello, mac), master, key_size);
    else
        hash(out, KEY_SIZE, (const unsigned char *)&text, sizeof text, master, key_size);
}
