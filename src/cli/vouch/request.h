/* What `shunt vouch` will give keys for. */
#pragma once

#include "protocol/subject.h"

/* Whether these bytes, which nobody trusts, are a request that its connection's owner may make. */
bool request_is_sound(const void *bytes, size_t size, struct vouch_request *request);
