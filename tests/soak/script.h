/* Carries out the steps of one end's script. */
#pragma once

#include "end.h"

void script_run(struct end *end, unsigned first, unsigned limit);
