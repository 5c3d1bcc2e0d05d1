/* Names the hosts at both ends of a pair. Equal names are the same pointer, and so can be keys. */
#pragma once

#include "cli/counters/survey.h"

struct hosts *hosts_of(const struct survey *survey);
void hosts_free(struct hosts *hosts);

const char *hosts_own(struct hosts *hosts, const struct snapshot *process);

/* A host that left no counters goes by its address. */
const char *hosts_other(struct hosts *hosts, const struct snapshot *process,
                        const struct connection_record *pair);

/* Of a name that one of those two has given. */
bool hosts_has_counters(const char *host);
