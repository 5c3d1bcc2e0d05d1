/* Compares the two outcomes of a run, and prints the result. */
#pragma once

#include "runner/supervisor.h"

enum result { RESULT_SAME, RESULT_SKIPPED, RESULT_FAILED, RESULT_COUNT };

/* Prints "ok", "skip" or "FAIL" and the name. Whatever explains it follows, indented. */
enum result report(const char *name, const struct outcome *reference, const struct outcome *actual,
                   bool verbose);
