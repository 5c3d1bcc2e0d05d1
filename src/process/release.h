/* The program's limits are the program's. */
#pragma once

#include <stdbool.h>

#include "stats/reason.h"

/*
 * Hands every connection back for the time being, and waits a moment for the peers to be let go,
 * with all that is held for them. False if that cannot have freed anything.
 */
bool release_peers(enum reason reason);
