/* Holds each result to what TCP may do. These fail the program, or else update the tally. */
#pragma once

#include "calls.h"

/* `was_reported` says that a level-triggered wait has just called the socket readable. */
void judge_receive(struct flow *flow, const struct outcome *outcome, bool was_reported);
void judge_send(struct flow *flow, const struct outcome *outcome);
