/* Proof of the cluster's secret, by keyed BLAKE2b. */
#pragma once

#include "base/reason.h"
#include "peer/wire.h"

/* One direction of a control channel. */
struct seal {
    uint8_t key[KEY_SIZE];
    uint64_t sequence;
};

/* Any thread. Reads the secret if it has not been read. */
enum reason seal_read_secret(void);

/* On the service thread. Everything below needs it to have succeeded. */
enum reason seal_init(void);

void seal_hello(struct hello *hello);
bool seal_check_hello(const struct hello *hello);

/* `tuple` is the control channel's, as its dialler sees it. */
void seal_derive(struct seal *seal, bool from_dialler, const struct greeting *diallers,
                 const struct greeting *listeners, const struct tuple *tuple);

/* These advance the sequence. */
void seal_record(struct seal *seal, struct record *record);
bool seal_check_record(struct seal *seal, const struct record *record);
