/* Proof of the cluster's secret, by keyed BLAKE2b. It seals with the first key, and accepts both.
 */
#pragma once

#include "protocol/subject.h"
#include "stats/reason.h"

/* One direction of a control channel. */
struct seal {
    struct keys keys;
    uint64_t sequence;
};

/*
 * Any thread but the service thread, since it waits for a disk. Reads the secret only once, or else
 * finds that `shunt vouch` stands in for it.
 */
enum reason seal_read_secret(void);
bool seal_is_possible(void);
bool seal_is_vouched(void);

/* On the worker. Everything below needs it to have succeeded. */
enum reason seal_init(void);

/* These two need the secret itself. */
const struct keys *seal_master_keys(void);
void seal_keys_for(const struct subject *subject, struct keys *keys);

void seal_digest(const struct subject *subject, uint8_t digest[KEY_SIZE]);

/* Whether `proof` is what either key holds from `offset` on. */
bool seal_keys_hold(const struct keys *keys, size_t offset, const void *proof, size_t size);

/* For either kind of hello, which ends with its MAC. */
void seal_datagram(const struct keys *keys, void *datagram, size_t size);
bool seal_check_datagram(const struct keys *keys, const void *datagram, size_t size);

/* `digest` is of the subject that a channel's greetings make. */
void seal_derive(struct seal *seal, const struct keys *keys, const uint8_t digest[KEY_SIZE],
                 bool from_dialler);

/* These advance the sequence. */
void seal_record(struct seal *seal, struct record *record);
bool seal_check_record(struct seal *seal, const struct record *record);
