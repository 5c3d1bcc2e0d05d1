/* A daemon's CPU time in its last minute, so that a job's part can be cut from a rare report. */
#pragma once

#include "stats/counters_format.h"

/* The reporter calls it in each period. It notes the header's times, and fills in the recent ones.
 */
void cpu_history_update(struct counters_header *header);
