/*
 * Wrappers around the program's signal handlers. Outside Shunt a wrapper only calls the handler.
 * Inside a call it *holds* the signal: it blocks it, sends it to its own thread again, and cuts
 * short any sleep. The end of the call unblocks it, so the kernel runs the handler as it would
 * have.
 *
 * Each wrapper stands for one handler for good. So it stays right wherever its address is copied
 * to, as libjsig does to chain handlers. Faults cannot wait, and their handlers are not wrapped.
 */
#pragma once

#include "runtime/thread.h"

/* Puts a wrapper in place of the action's handler. False if there is none left. */
bool signals_wrap(int number, struct sigaction *action);

/* Puts the program's own handler and flags back. */
void signals_unwrap(struct sigaction *action);

/* From now on `function` runs before the program's handler for SIGTERM. */
void signals_on_termination(void (*function)(void));

/* Whether the calling thread is in a handler, which may have interrupted malloc. */
bool signal_handler_is_running(void);
