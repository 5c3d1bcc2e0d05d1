/* Whether the network was full, as the processes with SHUNT_ESTIMATE saw it. */
#pragma once

#include "cli/report/summary.h"

enum fullness { NETWORK_UNUSED, NETWORK_UNKNOWN, NETWORK_HAS_ROOM, NETWORK_FULL };

/* Also gives a new text on the fullest host, unless the network was unused. */
enum fullness network_judge(const struct summary *summary, char **sentence);

void network_show(const struct summary *summary, struct page *page);
void network_json(const struct summary *summary, struct json *json);
