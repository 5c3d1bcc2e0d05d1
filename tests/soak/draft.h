/* What the two halves of the generator share: plan.c makes the traffic, and extras.c disturbs it.
 */
#pragma once

#include "plan.h"

struct draft {
    struct plan *plan;
    ingredient_set enabled;
    struct conversation *conversation;
    struct connection *connection;
    struct dice dice;  /* the connection's, from which each step's are derived */
    unsigned steps[2]; /* without the extras */
    bool is_ending;
};

/* Returns whether the ingredient is both wanted and enabled, and notes its use if so. */
static inline bool draft_takes(struct draft *draft, enum ingredient ingredient, bool is_wanted)
{
    if (!is_wanted || !(draft->enabled & set_of(ingredient)))
        return false;
    draft->plan->used |= set_of(ingredient);
    return true;
}

void draft_append(struct draft *draft, int side, struct step step);

/* Appends the step, after whatever the dice put before it. */
void draft_append_with_extras(struct draft *draft, int side, struct step step);
