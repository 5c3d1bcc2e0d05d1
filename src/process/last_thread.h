/*
 * libc ends a process when its last thread has ended, and it counts Shunt's threads too. That
 * matters only once the main thread has left by pthread_exit or cancellation. From then on, for
 * as long as Shunt has threads, one more of them looks for the end of the program's, and exits.
 */
#pragma once

/* On the main thread: at load, and in a forked child. */
void last_thread_prepare(void);
