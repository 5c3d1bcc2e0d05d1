#include "peer/seal.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "config/secret.h"
#include "config/vouch_place.h"
#include "runtime/call.h"
#include "runtime/fork_lock.h"
#include "runtime/library.h"
#include "runtime/lock.h"
#include "runtime/log.h"

static struct {
    LIBRARY_FUNCTION(sodium_init)
    LIBRARY_FUNCTION(sodium_memcmp)
    LIBRARY_FUNCTION(crypto_generichash)
} sodium;

/* A forked child keeps these, since it may no longer be allowed to read the file. */
static struct secret secrets[SECRETS];
static _Atomic bool is_possible;
static _Atomic bool is_vouched;
static struct keys master_keys;
static bool has_key;

static PER_PROCESS struct lock secret_lock;

enum reason seal_read_secret(void)
{
    enum reason reason = REASON_NONE;
    int saved = errno;
    int cancel_state = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock_take(&secret_lock);
    if (!is_possible) {
        fork_lock_share();
        reason = secret_read(&secrets[0]);

        bool second_is_faulty = !reason && secret_read_second(&secrets[1], &secrets[0]);
        is_vouched = reason && secrets[0].is_out_of_reach && vouch_is_installed();
        reason = is_vouched ? REASON_NONE : reason;
        fork_lock_release();
        if (second_is_faulty)
            log_warn("%s", secrets[1].problem);
    }
    is_possible = reason == REASON_NONE;

    static bool warned;
    if (reason == REASON_BAD_SECRET && !warned) {
        warned = true;
        log_warn("%s", secrets[0].problem);
    }
    lock_release(&secret_lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
    return reason;
}

bool seal_is_possible(void)
{
    return is_possible;
}

bool seal_is_vouched(void)
{
    return is_vouched;
}

static bool open_sodium(void)
{
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(sodium, sodium_init) LIBRARY_SYMBOL(sodium, sodium_memcmp)
            LIBRARY_SYMBOL(sodium, crypto_generichash)};
    static bool tried;
    static bool opened;

    if (!tried)
        opened = (library_open(SODIUM_LIBRARY, symbols, COUNT_OF(symbols)) ||
                  library_open(NEWER_SODIUM_LIBRARY, symbols, COUNT_OF(symbols))) &&
                 sodium.sodium_init() >= 0;
    tried = true;
    return opened;
}

enum reason seal_init(void)
{
    if (has_key)
        return REASON_NONE;

    enum reason reason = seal_read_secret();
    if (reason)
        return reason;
    if (!open_sodium())
        return REASON_NO_SODIUM;
    for (int i = 0; i < SECRETS; i++) {
        const struct secret *secret = secrets[i].length ? &secrets[i] : &secrets[0];

        sodium.crypto_generichash(master_keys.of[i], KEY_SIZE, secret->bytes, secret->length, NULL,
                                  0);
    }
    has_key = true;
    return REASON_NONE;
}

static void authenticate(uint8_t *out, size_t out_size, const void *text, size_t size,
                         const uint8_t key[KEY_SIZE])
{
    sodium.crypto_generichash(out, out_size, text, size, key, KEY_SIZE);
}

const struct keys *seal_master_keys(void)
{
    return &master_keys;
}

void seal_keys_for(const struct subject *subject, struct keys *keys)
{
    for (int i = 0; i < SECRETS; i++)
        subject_hash(sodium.crypto_generichash, subject, master_keys.of[i], keys->of[i]);
}

void seal_digest(const struct subject *subject, uint8_t digest[KEY_SIZE])
{
    subject_hash(sodium.crypto_generichash, subject, NULL, digest);
}

bool seal_keys_hold(const struct keys *keys, size_t offset, const void *proof, size_t size)
{
    for (int i = 0; i < SECRETS; i++)
        if (sodium.sodium_memcmp(keys->of[i] + offset, proof, size) == 0)
            return true;
    return false;
}

void seal_datagram(const struct keys *keys, void *datagram, size_t size)
{
    authenticate((uint8_t *)datagram + size - MAC_SIZE, MAC_SIZE, datagram, size - MAC_SIZE,
                 keys->of[0]);
}

bool seal_check_datagram(const struct keys *keys, const void *datagram, size_t size)
{
    struct keys expected;

    for (int i = 0; i < SECRETS; i++)
        authenticate(expected.of[i], MAC_SIZE, datagram, size - MAC_SIZE, keys->of[i]);
    return seal_keys_hold(&expected, 0, (const uint8_t *)datagram + size - MAC_SIZE, MAC_SIZE);
}

void seal_derive(struct seal *seal, const struct keys *keys, const uint8_t digest[KEY_SIZE],
                 bool from_dialler)
{
    uint8_t text[KEY_SIZE + 1] = {[KEY_SIZE] = from_dialler};

    memcpy(text, digest, KEY_SIZE);
    for (int i = 0; i < SECRETS; i++)
        authenticate(seal->keys.of[i], KEY_SIZE, text, sizeof text, keys->of[i]);
    seal->sequence = 0;
}

void seal_record(struct seal *seal, struct record *record)
{
    uint8_t text[sizeof seal->sequence + sizeof record->frame];

    memcpy(text, &seal->sequence, sizeof seal->sequence);
    memcpy(text + sizeof seal->sequence, &record->frame, sizeof record->frame);
    authenticate(record->mac, MAC_SIZE, text, sizeof text, seal->keys.of[0]);
    seal->sequence++;
}

static bool matches(struct seal *seal, const struct record *record)
{
    struct record expected;

    memcpy(&expected, record, sizeof expected);
    seal_record(seal, &expected);
    return sodium.sodium_memcmp(expected.mac, record->mac, MAC_SIZE) == 0;
}

/* The first record shows which secret the other end uses. */
bool seal_check_record(struct seal *seal, const struct record *record)
{
    if (matches(seal, record))
        return true;
    if (seal->sequence != 1)
        return false;
    memcpy(seal->keys.of[0], seal->keys.of[1], KEY_SIZE);
    seal->sequence = 0;
    return matches(seal, record);
}
