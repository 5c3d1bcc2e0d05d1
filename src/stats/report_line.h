/*
 * A process's counters as lines for its log, from which `shunt report` reads them back:
 *
 *     shunt[PID]: report: NAME=VALUE NAME=VALUE ... check=HASH
 *
 * Each report is the whole account so far, in as many numbered parts as its pairs need. A line
 * holds only characters that no log collector escapes, and fits in one atomic write to a pipe. A
 * reader skips the names that it does not know, and takes those that are missing as zero.
 */
#pragma once

#include <limits.h>

#include "stats/snapshot.h"

#define REPORT_MARKER "]: report: "

enum { REPORT_LINE_SIZE = PIPE_BUF, REPORT_PAIRS_PER_LINE = 8 };

struct report_part {
    uint64_t sequence; /* of the report, among those of its process */
    uint64_t index;
    uint64_t count;
};

/* Of a snapshot with no open connection. */
uint64_t report_line_count(const struct snapshot *snapshot);
void report_line_write(char line[REPORT_LINE_SIZE], const struct snapshot *snapshot,
                       const struct report_part *part);

struct report_line {
    struct report_part part;
    struct counters_header header; /* without the sums of its pairs */
    struct connection_record pairs[REPORT_PAIRS_PER_LINE];
    size_t pair_count;
};

/* `text` is what follows REPORT_MARKER, and is not trusted. False if it is damaged. */
bool report_line_read(struct report_line *line, const char *text);
