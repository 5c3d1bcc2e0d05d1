/* Exit and exec: the fast path ends with this program, so its sockets go back to the kernel. */
#pragma once

void departure_exit(void);

/* Around a call that returns only if it fails. */
void departure_begin_exec(void);
void departure_cancel(void);

/* Before daemon, whose parent exits unseen and whose child holds everything. */
void departure_begin_daemon(void);
