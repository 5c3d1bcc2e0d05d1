/* Finds and checks the cluster's secret. It keeps no state, so any thread may call it. */
#pragma once

#include <stddef.h>

#include "config/settings.h"
#include "stats/reason.h"

/* The secret is used through either of these. */
#define SODIUM_LIBRARY "libsodium.so.23"
#define NEWER_SODIUM_LIBRARY "libsodium.so.26"

#define SECRET_USER_FILE "/.config/shunt/secret" /* under the home directory */
#define SECRET_SYSTEM_FILE "/etc/shunt/secret"
#define SECRET_SECOND_SUFFIX ".second"

enum { SECRET_MIN = 16 };

struct secret {
    size_t length;
    unsigned char bytes[SECRET_MAX];
    bool is_out_of_reach;         /* there is none, or none that this user may read */
    bool is_shared;               /* its file's group can read it */
    char source[PATH_MAX];        /* the file, or "SHUNT_SECRET" */
    char problem[PATH_MAX + 256]; /* what is wrong and how to mend it; never holds the secret */
};

/*
 * Takes SHUNT_SECRET, or else SHUNT_SECRET_FILE, or else the first default file that exists,
 * without a byte-order mark or surrounding white space, and with LF for CRLF.
 * Returns REASON_NONE, REASON_NO_SECRET or REASON_BAD_SECRET.
 */
enum reason secret_read(struct secret *secret);

/* While the secret is being changed, a file beside it holds another that is accepted too. If there
 * is none, the length is 0. */
enum reason secret_read_second(struct secret *second, const struct secret *first);
