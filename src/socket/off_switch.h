/* The library's side of `shunt off` and `shunt on`. */
#pragma once

#include <stdbool.h>

#include "stats/reason.h"

/* Starts the service thread, and from then on obeys the switch. */
enum reason off_switch_start_service(void);

/* Looks at the marks now, before the process loses sight of them. */
void off_switch_prepare(void);

/* Under the service lock. */
bool off_switch_is_set(void);
