/*
 * Takes the counters to where a mapping cannot: to the log, and to files that are only copies. A
 * thread of its own looks twice a second, so that a process which is killed leaves its figures
 * too, and so that a stuck pipe or server holds nobody up. Nothing runs unless it is asked for.
 */
#pragma once

#include "runtime/own_fd.h"

bool reporter_uses_log(void);

/* Under the counters' lock. The first is for a file that is to get copies, and takes it over. */
void reporter_add_copy(struct own_fd *file);
void reporter_start(const struct own_fd *counters);

/* As the process exits or execs, or has failed to. It waits a moment for the last report. */
void reporter_note_ending(bool ending);
