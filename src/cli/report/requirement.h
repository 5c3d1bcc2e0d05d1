/* The option --require. */
#pragma once

#include "cli/counters/totals.h"

/* A share of 0 asks only that some byte is accelerated. */
struct requirement {
    bool given;
    double share;
};

/* For when next_option has returned that option. */
struct requirement requirement_read(int argc, char **argv);

/* A sentence on why it is not met, or NULL. */
const char *requirement_failure(const struct requirement *requirement, const struct totals *totals);
