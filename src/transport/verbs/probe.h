/*
 * No device is trusted until it has carried known bytes. So before a link is ready, each end sends
 * every form of write that it would use, and the other compares what arrives.
 *
 * The writes land one after another in the other end's target. Each holds the first so many known
 * bytes, and has that number as its immediate data. An empty one ends them.
 */
#pragma once

#include "memory/pool.h"
#include "protocol/frame.h"

struct queue_pair;

/* The service thread's, except where it says otherwise. */
struct probe {
    struct buffer buffer; /* what it sends, and then the target */
    struct task *arrived;
    uint64_t first_request; /* 0 until it has sent */
    uint32_t inline_writes; /* a bit for each of its writes that has this form */
    uint32_t parted_writes;

    /* Under the link's lock. */
    unsigned writes_taken;
    size_t bytes_taken;
    uint32_t wrong;           /* a bit for each of the peer's writes */
    _Atomic bool is_complete; /* after that, any thread may read these */
};

/* Says where the peer is to write. After REASON_PENDING, call it again when memory is ready. */
enum reason probe_open(struct probe *probe, struct queue_pair *pair, struct window_place *target);

void probe_send(struct probe *probe, struct queue_pair *pair, const struct window_place *target);

/* Under the link's lock. It schedules `arrived` after the last. */
void probe_take_write(struct probe *probe, uint32_t immediate, uint32_t size);

enum probe_progress {
    PROBE_UNANSWERED, /* not even the smallest write has got through */
    PROBE_HELD_UP,    /* that has, but a full packet has not, in one direction or the other */
    PROBE_PASSING,
};

enum probe_progress probe_progress(const struct probe *probe, struct queue_pair *pair);

/* Gives up the forms that the peer found `wrong`. False if plain writes were, in either direction.
 */
bool probe_judge(const struct probe *probe, struct queue_pair *pair, uint32_t wrong);

/* Before the queue pair stops. It may be repeated. */
void probe_close(struct probe *probe, struct queue_pair *pair);
