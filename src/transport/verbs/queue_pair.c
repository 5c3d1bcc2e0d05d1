#include "transport/verbs/queue_pair.h"

#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/log.h"
#include "stats/counters.h"
#include "transport/verbs/soft_roce.h"

enum {
    RECEIVE_BATCH = 8,
    BATCHES_PER_IMMEDIATE = 7,
    BATCHES_BEFORE_RETURN = 4, /* with this many owed, an empty write returns them */
    RESERVED_RECEIVES = 2,     /* for such empty writes */
    RESERVED_SENDS = 4,
    BURST = 4, /* after this many small writes with no bytes back, they are merged */
    SMALL_WRITE = 4096,
    WRITE_CHUNKS_MAX = 8, /* the reader can begin only when a whole write has landed */
    CHECKS_IN_A_STALL = 4,
    CHECKS = 2, /* 250 ms apart after the last write */
};

static struct queue_pair *pair_of(const struct rdma_lane *self)
{
    return (struct queue_pair *)self->lane.link;
}

static COLD void fail(struct queue_pair *pair, const char *why)
{
    if (!pair->base.link.trouble) {
        log_info("link %" PRIu64 " has failed: %s", pair->base.link.id, why);
        pair->base.link.cause = why;
    }
    link_report(&pair->base.link, REASON_LINK_FAILED);
}

static COLD void fail_request(struct queue_pair *pair, const char *why)
{
    pair->was_refused |= !pair->base.link.trouble;
    fail(pair, why);
}

static void start_watching(struct queue_pair *pair)
{
    if (!pair->queue->watched)
        task_schedule(&pair->queue->watch, DELAY_250_MS);
    DL_APPEND2(pair->queue->watched, pair, prev_watched, next_watched);
}

static void stop_watching(struct queue_pair *pair)
{
    if (pair->checks_left)
        DL_DELETE2(pair->queue->watched, pair, prev_watched, next_watched);
    pair->checks_left = 0;
}

INLINE void submit(struct queue_pair *pair, struct ibv_send_wr *request)
{
    struct ibv_send_wr *refused = NULL;
    int saved = errno;

    request->wr_id = ++pair->posted;
    if (pair->posted - pair->signalled >= SIGNAL_INTERVAL)
        request->send_flags |= IBV_SEND_SIGNALED;
    if (request->send_flags & IBV_SEND_SIGNALED)
        pair->signalled = pair->posted;

    int error = ibv_post_send(pair->qp, request, &refused);
    if (unlikely(error) && !soft_roce_finish_post(pair->qp, error, refused))
        fail_request(pair, "ibv_post_send");
    errno = saved;
    if (unlikely(!pair->checks_left))
        start_watching(pair);
    pair->checks_left = CHECKS;
}

INLINE void submit_with_immediate(struct queue_pair *pair, struct ibv_send_wr *request,
                                  uint32_t immediate)
{
    unsigned batches = (unsigned)min_u64(pair->batches_owed, BATCHES_PER_IMMEDIATE);

    pair->batches_owed -= batches;
    pair->receive_credits--;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htonl(immediate | batches << IMMEDIATE_WIRE_SHIFT);
    submit(pair, request);
}

INLINE bool has_room(const struct queue_pair *pair)
{
    return pair->receive_credits > RESERVED_RECEIVES &&
           pair->posted - pair->completed < pair->sends - RESERVED_SENDS;
}

static bool admits(struct rdma_lane *self, size_t size)
{
    const struct queue_pair *pair = pair_of(self);

    if (size && size < SMALL_WRITE && self->out.merging && pair->completed < self->out.last_write)
        return false;
    return has_room(pair);
}

INLINE void post_parts(struct rdma_lane *self, const struct wire_write *write,
                       struct ibv_sge *parts, int count)
{
    struct queue_pair *pair = pair_of(self);
    struct ibv_send_wr request;

    request.next = NULL;
    request.sg_list = parts;
    request.num_sge = count;
    request.wr.rdma.remote_addr = write->address;
    request.wr.rdma.rkey = write->key;
    /* Some versions of irdma and bnxt_re garble inline data that comes in several parts. */
    request.send_flags = count == 1 && write->size <= pair->inline_max ? IBV_SEND_INLINE : 0;
    if (write->size >= CHUNK_SIZE)
        self->out.burst = 0;
    else if (write->size && self->out.burst <= BURST)
        self->out.burst++;
    self->out.merging = self->out.burst > BURST;
    if (self->out.merging)
        request.send_flags |= IBV_SEND_SIGNALED;
    submit_with_immediate(pair, &request, write->immediate);
    self->out.last_write = pair->posted;
}

/*
 * Chunks that lie together make one part, so a provider that is trusted with only one needs few
 * more writes. A write that is cut short ends with a chunk, so the next is aligned.
 */
static enum reason post(struct rdma_lane *self, size_t size)
{
    struct queue_pair *pair = pair_of(self);
    struct ibv_sge parts[WRITE_PARTS_MAX];
    struct ibv_sge *last = NULL;
    uint64_t start = self->out.posted;
    uint64_t end = min_u64(start + size, (start / CHUNK_SIZE + WRITE_CHUNKS_MAX) * CHUNK_SIZE);
    uint64_t offset = start;
    unsigned count = 0;

    for (; offset < end; offset += chunk_run(offset, end)) {
        const struct buffer *chunk = backlog_chunk(&self->lane.backlog, offset);
        const struct segment *segment = buffer_segment(chunk);
        uintptr_t address = (uintptr_t)chunk->data + offset % CHUNK_SIZE;

        if (unlikely(segment->state)) {
            if (!count)
                return link_memory_await(&pair->memory, segment);
            break;
        }
        if (!last || last->addr + last->length != address || last->lkey != segment->local_key) {
            if (count == pair->parts)
                break;
            last = &parts[count++];
            *last = (struct ibv_sge){address, 0, segment->local_key};
        }
        last->length += (uint32_t)chunk_run(offset, end);
    }

    struct wire_write write = rdma_lane_next_write(self, offset - start);
    post_parts(self, &write, parts, (int)count);
    return REASON_NONE;
}

static bool post_at_once(struct rdma_lane *self, size_t size)
{
    const struct buffer *chunk = backlog_chunk(&self->lane.backlog, self->out.posted);
    const struct segment *segment = buffer_segment(chunk);

    if (unlikely(!has_room(pair_of(self)) || segment->state))
        return false;

    struct wire_write write = rdma_lane_next_write(self, size);
    struct ibv_sge part = {(uintptr_t)chunk->data + write.offset % CHUNK_SIZE, (uint32_t)size,
                           segment->local_key};
    post_parts(self, &write, &part, 1);
    return true;
}

static enum reason expose(struct rdma_link *link, const struct buffer *ring, uint32_t *key)
{
    return link_memory_expose(&((struct queue_pair *)link)->memory, ring, key);
}

static bool has_room_for_extra(const struct queue_pair *pair)
{
    return pair->posted - pair->completed < pair->sends && !pair->base.link.trouble;
}

static void count(struct queue_pair *pair)
{
    counter_add(work_requests, pair->posted - pair->posts_counted);
    counter_add(doorbells, pair->posted - pair->posts_counted);
    counter_add(completions, pair->queue->completions);
    pair->posts_counted = pair->posted;
    pair->queue->completions = 0;
}

static void ask_for_completion(struct queue_pair *pair, uint64_t write)
{
    if (pair->signalled < write && has_room_for_extra(pair))
        submit(pair,
               &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED});
}

static void ask_for_acknowledgement(struct rdma_lane *self)
{
    struct queue_pair *pair = pair_of(self);

    ask_for_completion(pair, self->out.last_write);
    context_drain_locked(pair->base.link.context);
    count(pair);
}

static bool has_delivered(struct rdma_lane *self)
{
    ask_for_acknowledgement(self);
    return pair_of(self)->completed >= self->out.last_write;
}

const struct wire queue_pair_wire = {
    admits, post, post_at_once, has_delivered, ask_for_acknowledgement, expose};

INLINE void take_write(struct queue_pair *pair, uint32_t immediate, uint32_t size)
{
    struct rdma_lane *self =
        (struct rdma_lane *)link_lane(&pair->base.link, immediate & IMMEDIATE_SLOT_MASK);

    pair->receive_credits += (immediate >> IMMEDIATE_WIRE_SHIFT) * RECEIVE_BATCH;
    if (++pair->receives_used == RECEIVE_BATCH) {
        pair->receives_used = 0;
        pair->batches_owed++;
        if (!pair->queue->srq &&
            !completion_queue_post_receives(pair->queue, pair->qp, RECEIVE_BATCH))
            fail(pair, "ibv_post_recv");
    }
    if (unlikely(pair->receive_credits > RECEIVE_CREDITS))
        fail(pair, "the peer returned too many receive credits");
    else if (self)
        rdma_lane_take_write(self, immediate, size);
    else if (pair->probe)
        probe_take_write(pair->probe, immediate, size);
}

static void take_bind(struct queue_pair *pair)
{
    if (--pair->binds == 0)
        pair->base.link.context->delegations--;
    task_schedule(pair->bound, DELAY_NONE);
}

void queue_pair_take(struct queue_pair *pair, const struct ibv_wc *completion)
{
    if (unlikely(completion->status != IBV_WC_SUCCESS)) {
        if (completion->status == IBV_WC_RETRY_EXC_ERR || completion->status == IBV_WC_WR_FLUSH_ERR)
            fail(pair, rdma.ibv_wc_status_str(completion->status));
        else
            fail_request(pair, rdma.ibv_wc_status_str(completion->status));
    } else if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        take_write(pair, ntohl(completion->imm_data), completion->byte_len);
    } else if (completion->opcode & IBV_WC_RECV) {
        fail(pair, "the peer sent a message");
    } else {
        if (unlikely(completion->opcode == IBV_WC_BIND_MW))
            take_bind(pair);
        pair->completed = pair->base.acknowledged = completion->wr_id;
    }
    if (unlikely(pair->base.queue))
        rdma_lane_resume(&pair->base);
    if (unlikely(pair->batches_owed >= BATCHES_BEFORE_RETURN) && pair->receive_credits &&
        has_room_for_extra(pair))
        submit_with_immediate(pair, &(struct ibv_send_wr){0}, 0);
}

static void look_for_stall(struct queue_pair *pair)
{
    bool is_stuck = pair->completed < pair->signalled && pair->completed == pair->last_checked;

    pair->last_checked = pair->completed;
    pair->stuck_checks = is_stuck ? pair->stuck_checks + 1 : 0;
    if (pair->stuck_checks == CHECKS_IN_A_STALL && !pair->base.link.trouble)
        fault_note(FAULT_stalls, NULL);
}

/* The last check asks for a completion and waits for it, however long the device retries. */
void queue_pair_check(struct queue_pair *pair)
{
    look_for_stall(pair);
    if (pair->checks_left > 1)
        pair->checks_left--;
    else if (pair->completed < pair->posted)
        ask_for_completion(pair, pair->posted);
    else
        stop_watching(pair);
    count(pair);
}

enum reason queue_pair_start(struct queue_pair *pair)
{
    struct completion_queue *queue = pair->queue;

    lock_take(&queue->context.lock);
    if (!queue->failed)
        HASH_ADD(hh, queue->pairs, number, sizeof pair->number, pair);
    if (queue_pair_has_started(pair))
        link_join(&pair->base.link, &queue->context);
    lock_release(&queue->context.lock);
    return queue_pair_has_started(pair) ? REASON_NONE : REASON_NO_RESOURCES;
}

void queue_pair_submit(struct queue_pair *pair, struct ibv_send_wr *request, uint32_t immediate)
{
    submit_with_immediate(pair, request, immediate);
}

bool queue_pair_bind(struct queue_pair *pair, struct extent *extent, struct task *bound)
{
    if (!extent->window)
        fail_request(pair, "ibv_alloc_mw");
    if (!extent->window || !has_room_for_extra(pair))
        return false;
    extent->key = ibv_inc_rkey(extent->window->rkey);
    pair->bound = bound;
    if (pair->binds++ == 0)
        context_delegate_locked(pair->base.link.context);
    submit(pair,
           &(struct ibv_send_wr){.opcode = IBV_WR_BIND_MW,
                                 .send_flags = IBV_SEND_SIGNALED,
                                 .bind_mw = {extent->window,
                                             extent->key,
                                             {extent->segment->region, (uintptr_t)extent->memory,
                                              extent->size, IBV_ACCESS_REMOTE_WRITE}}});
    return true;
}

void queue_pair_stop(struct queue_pair *pair)
{
    if (!queue_pair_has_started(pair))
        return;
    link_lock(&pair->base.link);
    pair->base.link.context->delegations -= pair->binds != 0;
    HASH_DELETE(hh, pair->queue->pairs, pair);
    pair->hh.tbl = NULL;
    pair->queue->recent = NULL;
    stop_watching(pair);
    count(pair);
    link_unlock(&pair->base.link);
}
