/* The children that a script starts, by fork, posix_spawn or system. */
#pragma once

#include "end.h"

void children_start_idle(struct end *end, const struct step *step);
void children_await_idle(struct end *end);

/* Has a child do the steps from `first` up to `limit`, and waits for it. */
void children_delegate(struct end *end, const struct step *step, unsigned first, unsigned limit);

/* The other side of that, in a new program. */
int heir_main(char **arguments);
