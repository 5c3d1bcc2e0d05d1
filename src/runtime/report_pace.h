/*
 * When a report is worth its lines in the log. A killed process should leave its figures, and a
 * daemon's reports should bracket each job. So a process whose figures have grown reports when it
 * comes to rest, when it is told to end, and at ever longer pauses while it stays busy.
 */
#pragma once

#include <stdbool.h>

#include "stats/snapshot.h"

/* The reporter asks in each period, of a snapshot with no open connection. */
bool report_is_due(const struct snapshot *snapshot, bool is_told_to_end);
