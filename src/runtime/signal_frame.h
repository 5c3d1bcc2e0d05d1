/*
 * The frames that the kernel pushes when it runs a signal handler, found by unwinding or scanning
 * the calling thread's stack. Shunt installs no handlers, so it has no other way to know of them.
 */
#pragma once

#include "util/compiler.h"

/* Whether the way out from the caller meets `address` before `limit`, a stack pointer or frame. */
bool stack_reaches(const void *address, uintptr_t limit);

/*
 * The frame of the signal that interrupted the function whose stack holds `address`, or what that
 * function had called. NULL if there is none, or if the stack pointer `limit` is met on the way.
 */
void *signal_frame_find(const void *address, uintptr_t limit);

/* Does what the handler's return would do, but leaves the signal mask as it is now. */
__attribute__((noreturn)) void signal_frame_resume(void *frame);

/* Whether a handler runs, which may have interrupted malloc. It costs 65 system calls or more. */
bool signal_handler_is_running(void);
