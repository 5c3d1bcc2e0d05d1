/* Evidence of a fault: a counter, and at most one warning a minute for each kind. Any thread. */
#pragma once

#include "stats/counters_format.h"

/* `cause` may be NULL. */
void fault_note(enum fault fault, const char *cause);
