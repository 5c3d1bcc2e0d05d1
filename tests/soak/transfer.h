/* Carries out a step that moves bytes. */
#pragma once

#include "end.h"

void transfer(struct end *end, const struct step *step, struct dice dice);
