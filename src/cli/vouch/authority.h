/* Holds the secret, and gives each user the keys of that user's own connections. */
#pragma once

#include <sys/types.h>

#include "protocol/subject.h"

/* Exits if the secret, libsodium or the kernel's socket diagnostics cannot be had. */
void authority_open(void);

struct vouch_answer authority_answer(const struct vouch_request *request, uid_t user);
