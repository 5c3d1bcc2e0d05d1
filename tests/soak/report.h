/* Says what went wrong, where each thread was, and how to see it again. */
#pragma once

#include "run.h"

/* The processes must not have been killed yet. */
void report_failure(const struct run *run);
