/* A whole job's or cluster's counters, summed in each way that a report shows. */
#pragma once

#include <uthash.h>

#include "cli/counters/survey.h"
#include "cli/counters/totals.h"
#include "cli/output/page.h"

/* Flows are in order of bytes, and the rest of those on TCP. Names last as long as the survey. */
enum grouping { BY_HOST, BY_ROLE, BY_APPLICATION, GROUPINGS };

struct group {
    const char *name;
    struct totals totals;
    UT_hash_handle hh;
};

/* Both ends may have counted a byte, so these keep the larger of two ends' counts. */
struct traffic {
    struct traffic_key {
        const char *from;
        const char *to;
        uint32_t port; /* the accepting end's; 0 in a flow, or if it is unknown */
        uint32_t reason;
    } key;
    struct amounts {
        uint64_t connections, tcp_bytes, fast_bytes;
    } seen_by[2], amounts;
    UT_hash_handle hh;
};

struct summary {
    struct totals totals;
    struct totals watched; /* of the processes with SHUNT_ESTIMATE */
    bool is_estimate;      /* those did the job's work */
    struct group *groups[GROUPINGS];
    struct traffic *flows;     /* from the sending host to the receiving one */
    struct traffic *tcp_pairs; /* from the connecting host to the accepting one */
    uint64_t unfinished;       /* processes that were killed, or still run */
    unsigned uncut;            /* as in the survey */
    bool has_unseen_callers;   /* a driver was dialled from a host that left no counters */
    uint64_t local_hdfs_bytes; /* that watched processes exchanged with their own host's DataNode */
    char **commands;           /* that would bring what is missing, ending with NULL; or NULL */
    struct hosts *hosts;
};

extern const struct grouping_names {
    const char *one;
    const char *many;
} grouping_names[GROUPINGS];

/* It improves the reasons in `survey` by what the other ends know. */
struct summary summary_of(struct survey *survey);
void summary_free(struct summary *summary);

/* Whether it names something that can be mended at the end that gives it. */
bool reason_is_obstacle(unsigned reason);

/* Sentences, as new texts. All but the first may be NULL. */
char *summary_verdict(const struct summary *summary);
char *summary_mend_first(const struct summary *summary);
char *summary_unseen(const struct summary *summary);

void summary_show(const struct summary *summary, struct page *page);
void summary_show_matrix(const struct summary *summary, FILE *out);
void summary_print_json(const struct summary *summary, FILE *out);

/* Says that there is no verdict, and how to get one. */
void show_what_is_missing(const struct totals *totals, char *const *commands, struct page *page);
