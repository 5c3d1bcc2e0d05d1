#include "cli/report/hosts.h"

#include <stdio.h>
#include <string.h>
#include <uthash.h>

#include "cli/command.h"
#include "util/compiler.h"

#define UNKNOWN "unknown"

/* A host's name, or one of its addresses as text. */
struct name {
    char text[COUNTERS_NAME_SIZE];
    const char *host;
    bool has_counters;
    UT_hash_handle hh;
};

struct hosts {
    struct name *names;
};

/* A new name stands for `host`, or if that is NULL for a host of its own. */
static const char *look_up(struct hosts *hosts, const char *text, const char *host)
{
    struct name *name = NULL;

    HASH_FIND_STR(hosts->names, text, name);
    if (!name) {
        name = allocated(calloc(1, sizeof *name));
        snprintf(name->text, sizeof name->text, "%s", text);
        name->host = host ? host : name->text;
        HASH_ADD_STR(hosts->names, text, name);
    }
    return name->host;
}

static const char *look_up_address(struct hosts *hosts, const struct endpoint *endpoint,
                                   const char *host)
{
    char text[ENDPOINT_TEXT_SIZE];

    if (endpoint_same_address(endpoint, &(struct endpoint){0}))
        return look_up(hosts, UNKNOWN, NULL);
    endpoint_text(endpoint, text);
    *strrchr(text, ':') = '\0';
    return look_up(hosts, text, host);
}

const char *hosts_own(struct hosts *hosts, const struct snapshot *process)
{
    return look_up(hosts, process->header.host[0] ? process->header.host : UNKNOWN, NULL);
}

const char *hosts_other(struct hosts *hosts, const struct snapshot *process,
                        const struct connection_record *pair)
{
    return tuple_is_within_host(&pair->tuple) ? hosts_own(hosts, process)
                                              : look_up_address(hosts, &pair->tuple.remote, NULL);
}

static struct name *name_of(const char *host)
{
    return CONTAINER_OF(host, struct name, text);
}

bool hosts_has_counters(const char *host)
{
    return name_of(host)->has_counters || strcmp(host, UNKNOWN) == 0;
}

struct hosts *hosts_of(const struct survey *survey)
{
    struct hosts *hosts = allocated(calloc(1, sizeof *hosts));

    for (size_t i = 0; i < survey->count; i++) {
        const struct snapshot *process = &survey->processes[i];

        name_of(hosts_own(hosts, process))->has_counters = true;
        for (size_t j = 0; j < process->pair_count; j++)
            look_up_address(hosts, &process->pairs[j].tuple.local, hosts_own(hosts, process));
    }
    return hosts;
}

void hosts_free(struct hosts *hosts)
{
    FREE_HASH(hosts->names);
    free(hosts);
}
