/* Where a process without a secret finds `shunt vouch`. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

/* Its socket for this network namespace. False if that cannot be named. */
bool vouch_address(struct sockaddr_un *address);

/* Whether it has ever listened there. */
bool vouch_is_installed(void);

/* Anybody may make a socket in the run directory, so only these users' are believed. */
bool vouch_may_run_as(uid_t user);
