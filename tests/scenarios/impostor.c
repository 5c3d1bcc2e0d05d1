/*
 * Linked into a copy of the library, this makes a dishonest one. A connection from the port in
 * $OWN_PORT claims to be the one from $VICTIM_PORT. For that one it asks for no proof, and gives
 * the proof of its own.
 */
#include <stdlib.h>

#include "peer/credentials.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
bool __real_kernel_tuple(int fd, struct tuple *tuple);
bool __wrap_kernel_tuple(int fd, struct tuple *tuple);
bool __real_credentials_demand(struct search *search, struct peer *peer);
bool __wrap_credentials_demand(struct search *search, struct peer *peer);
enum reason __real_keys_get(struct key_request *request, const struct subject *subject);
enum reason __wrap_keys_get(struct key_request *request, const struct subject *subject);

static uint16_t port_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? htons((uint16_t)strtoul(text, NULL, 10)) : 0;
}

bool __wrap_kernel_tuple(int fd, struct tuple *tuple)
{
    bool is_known = __real_kernel_tuple(fd, tuple);

    if (is_known && tuple->local.port == port_in("OWN_PORT"))
        tuple->local.port = port_in("VICTIM_PORT");
    return is_known;
}

bool __wrap_credentials_demand(struct search *search, struct peer *peer)
{
    return __real_credentials_demand(search, peer) ||
           search->tuple.local.port == port_in("VICTIM_PORT");
}

enum reason __wrap_keys_get(struct key_request *request, const struct subject *subject)
{
    struct subject own = *subject;

    if (own.tuple.local.port == port_in("VICTIM_PORT"))
        own.tuple.local.port = port_in("OWN_PORT");
    return __real_keys_get(request, &own);
}
/* NOLINTEND(bugprone-reserved-identifier) */
