/* What the counters of processes with SHUNT_ESTIMATE say of the gain to expect. */
#pragma once

#include "cli/report/summary.h"

/* A new text of a few sentences. */
char *forecast_verdict(const struct summary *summary);

/* From 0 to 1: the part of the CPU time that went on socket calls. */
double socket_share(const struct totals *totals);

/* All but the verdict. */
void forecast_show(const struct summary *summary, struct page *page);

/* Adds members to the object that is open. */
void forecast_json(const struct summary *summary, struct json *json);
