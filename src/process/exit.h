/* Exit and exec: the fast path ends with this program, so its sockets go back to the kernel. */
#pragma once

#include "process/program.h"

void exit_hand_back(void);

/* Around a call that returns only if it fails. */
void exit_begin_exec(const struct program *program);
void exit_cancel(void);

/* Before daemon, whose parent exits unseen and whose child holds everything. */
void exit_begin_daemon(void);
