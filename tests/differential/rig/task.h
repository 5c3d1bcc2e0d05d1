/*
 * Tasks: actions that run beside a case's body, in a thread or a forked child. A task touches only
 * its own end, and what it notes joins the trace when it is finished.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "rig/puppet.h"

struct task;

void tasks_prepare(void);

struct task *start(struct end *end, action *act); /* a thread in the end's process */
struct task *start_child(action *act);            /* a fork, which acts on `near` */

/* Waits until the task sleeps, and fails if it returns instead. */
struct task *blocked(struct task *task);

/* Signals the task each time that it sleeps, until it returns. */
void interrupt(struct task *task, int signal);

/* Returns once two threads or processes have called it, in both at nearly the same moment. */
void meet(void);

bool has_returned(const struct task *task);
pthread_t task_thread(const struct task *task);
void finish(struct task *task);

/* Waits for a child process and notes how it ended. */
void reap(pid_t child);
