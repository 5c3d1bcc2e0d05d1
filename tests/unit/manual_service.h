/* A service thread that does nothing until the test lets time pass. */
#pragma once

/* Runs each scheduled task once, whatever its delay. Returns how many there were. */
unsigned run_tasks(void);
