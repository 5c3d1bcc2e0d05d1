/* Prints plans. */
#pragma once

#include "plan.h"

extern const char *const side_names[2];

void describe_step(FILE *out, const struct step *step);
void describe_conversation(FILE *out, const struct plan *plan, unsigned number);

/* Points at the step whose number is `current`, if there is one. */
void describe_script(FILE *out, const struct script *script, unsigned current);

void describe_plan(FILE *out, const struct plan *plan);
