/*
 * A dormant Shunt has no thread, tracks no descriptor and makes no system call of its own, for the
 * rest of the process's life. Every hook passes its call on.
 */
#pragma once

#include "runtime/thread.h"
#include "stats/reason.h"

/* At load, where there is nothing to wind up. */
void dormant_from_the_start(enum reason reason);

/* Hands every connection back first, and waits for that. */
void dormant_enter(enum reason reason);

/* Returns once no other thread is in the middle of that, so Shunt's numbers are the program's. */
void dormant_await_closing(void);

/* These only count the connections, if the counters have a place by then. */
void dormant_note_socket(int fd, bool is_tcp);
void dormant_note_connection(int fd);
