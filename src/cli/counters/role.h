/* What a process is to its job. */
#pragma once

#include "stats/counters_format.h"

#define ROLE_DRIVER "driver"
#define ROLE_EXECUTOR "executor"
#define ROLE_TASK "task"
#define ROLE_DATA_NODE "DataNode"

/* Whether the process belongs to one job, as a daemon or a plain program does not. */
bool is_part_of_job(const struct counters_header *header);

/* It lasts as long as `header`. */
const char *role_of(const struct counters_header *header);
