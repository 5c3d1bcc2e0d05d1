/* A service thread and a worker that do nothing until the test lets time pass. */
#pragma once

/* Runs each scheduled task once, whatever its delay. Returns how many there were. */
unsigned run_tasks(void);

/* Runs the jobs that the worker thread would. */
void run_jobs(void);
