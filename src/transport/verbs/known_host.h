/* What links to a host have found out, for the next process there. It is the worker thread's. */
#pragma once

#include "memory/containers.h"
#include "util/address.h"

struct known_host {
    struct endpoint address; /* of its control channels, without a port */
    uint16_t own_port;       /* with the next two, the pair that a search ended with; or 0 */
    uint8_t peers_gid[16];
    uint16_t partition;
    uint8_t mtu; /* an enum ibv_mtu if a larger one did not get through, or 0 */
    uint64_t expires;
    UT_hash_handle hh;
};

/* NULL if nothing is known. Neither result may be kept. */
const struct known_host *known_host_find(struct endpoint address);

/* Makes its record if there is none, and puts off its expiry. NULL if there is no memory. */
struct known_host *known_host_edit(struct endpoint address);
