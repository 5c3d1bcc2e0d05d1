/* One run of a job, picked out of reports that also cover the lives of the cluster's daemons. */
#pragma once

#include "cli/counters/survey.h"

/* Widens `span` to cover `more`, if that is known. */
void lifetime_extend(struct lifetime *span, const struct lifetime *more);

/* The time of the processes that are part of a job; zeros if there is none. */
struct lifetime job_period(const struct survey *reports);

/*
 * Adds to `run` each process of `reports` that it lacks. With a `period`, one that is no part of a
 * job counts only for that time: from its last report before it, to its first one after, and its
 * CPU time more closely. A file of counters cannot be cut so, and is left out if it is older and
 * `is_strict`.
 */
void survey_add_period(struct survey *run, const struct survey *reports, struct lifetime period,
                       bool is_strict);
