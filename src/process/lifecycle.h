/* Loading and forking. */
#pragma once

#include <stdbool.h>

#include "stats/reason.h"

/* Reads the settings and finds inherited sockets. A hook may need it before the constructor. */
bool lifecycle_load(void); /* false if Shunt is dormant */
void lifecycle_identify(char *const *arguments);

/* Before anything but fork that gives another process copies of the descriptors. */
void lifecycle_share(void);

/* Around a fork, in the parent. */
void lifecycle_begin_fork(void);
void lifecycle_end_fork(void);

/* In a forked child, first of all. */
void lifecycle_forked(void);

/* The process can reach its sockets unseen from now on, so all of them stay on TCP. */
void lifecycle_stay_on_tcp(enum reason reason);
