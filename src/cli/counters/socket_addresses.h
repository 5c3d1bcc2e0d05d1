/* The library records a connection's addresses only once it qualifies. /proc knows the others. */
#pragma once

#include "stats/snapshot.h"

bool has_addresses(const struct connection_record *record);
void fill_in_socket_addresses(struct snapshot *processes, size_t count);
