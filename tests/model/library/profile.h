/* What differs between adapters. */
#pragma once

#include "protocol.h"

struct profile {
    const char *name;
    uint32_t vendor;

    /* Firmware decides these, so the providers' source does not give them. They are estimates. */
    int max_sge, max_qp_wr, max_cqe;
    uint32_t control_us;

    /*
     * These write back what is granted, and return the bytes that it locks, or 0 to refuse. A queue
     * pair that asks for no receives uses a shared queue.
     */
    uint64_t (*size_queue_pair)(struct ibv_qp_cap *cap);
    uint64_t (*size_completion_queue)(int *entries);
    uint64_t (*size_shared_queue)(struct ibv_srq_attr *attributes); /* NULL: it has none */

    bool resizes;     /* it has ibv_resize_cq */
    bool has_windows; /* of type 2 */

    /* Copies an inline request's bytes, and returns how many the adapter will send. */
    uint32_t (*copy_inline)(char *to, const struct ibv_sge *parts, int count);

    bool repeats_first_part; /* in place of each other part of a write */

    /* After the first time, ibv_req_notify_cq has no effect until the next poll. */
    bool arms_at_poll;

    /* Destroying a queue pair never frees the shared receives of its unpolled completions. */
    bool loses_shared_receives;

    bool shared_receives_need_a_part;
};

/* The most by which copy_inline may run past the bytes that it was given. */
enum { INLINE_SLACK = 13 * 16 };

const struct profile *profile_named(const char *name);
