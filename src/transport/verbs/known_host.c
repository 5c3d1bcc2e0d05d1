#include "transport/verbs/known_host.h"

#include "util/clock.h"

static PER_PROCESS struct known_host *hosts; /* the first to expire comes first */

static struct known_host *find(struct endpoint *address)
{
    struct known_host *host = NULL;

    while (hosts && !time_until(hosts->expires)) {
        host = hosts;
        HASH_DELETE(hh, hosts, host);
        heap_delete(host);
    }
    address->port = 0;
    HASH_FIND(hh, hosts, address, sizeof *address, host);
    return host;
}

const struct known_host *known_host_find(struct endpoint address)
{
    return find(&address);
}

struct known_host *known_host_edit(struct endpoint address)
{
    struct known_host *host = find(&address);

    if (host)
        HASH_DELETE(hh, hosts, host);
    else if (!(host = heap_new(struct known_host)))
        return NULL;
    host->address = address;
    host->expires = deadline_after(LONG_IDLE_TIME);
    HASH_ADD(hh, hosts, address, sizeof address, host);
    if (host->hh.tbl)
        return host;
    heap_delete(host);
    return NULL;
}
