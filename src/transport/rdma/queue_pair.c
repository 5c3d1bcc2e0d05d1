#include "transport/rdma/queue_pair.h"

#include <fcntl.h>

#include "base/counters.h"
#include "base/log.h"
#include "base/real.h"

enum {
    RECEIVES = 256,
    RECEIVE_BATCH = 32,
    BATCHES_PER_NOTE = 7,
    BATCHES_BEFORE_RETURN = 4, /* with no write to ride on, permits go back by themselves */
    RESERVED_PERMITS = 2,      /* for that */
    SENDS = 384,
    RESERVED_SENDS = 16,
    SIGNAL_INTERVAL = 64,
    BURST = 4, /* small writes beyond this many, with no answer, are merged */
    SMALL_WRITE = 4096,
    COMPLETIONS_AT_ONCE = 32,
    WATCHES = 14, /* of 250 ms: as a rule, longer than the retries of a write */
};

static struct queue_pair *pair_of(const struct mirror *mirror)
{
    return (struct queue_pair *)mirror->channel.link;
}

static COLD void fail(struct queue_pair *pair, const char *why)
{
    if (!pair->base.link.trouble)
        log_info("an RDMA link has failed: %s", why);
    link_report(&pair->base.link, REASON_LINK_FAILED);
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
    if (unlikely(ibv_post_send(pair->qp, request, &refused)))
        fail(pair, "ibv_post_send");
    errno = saved;
    if (unlikely(!pair->watches_left))
        task_schedule(&pair->watch, DELAY_250_MS);
    pair->watches_left = WATCHES;
}

INLINE void submit_with_note(struct queue_pair *pair, struct ibv_send_wr *request, uint32_t note)
{
    unsigned batches = (unsigned)min_u64(pair->batches_owed, BATCHES_PER_NOTE);

    pair->batches_owed -= batches;
    pair->permits--;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htonl(note | batches << NOTE_WIRE_SHIFT);
    submit(pair, request);
}

static bool admits(struct mirror *mirror, size_t size)
{
    const struct queue_pair *pair = pair_of(mirror);

    if (size && size < SMALL_WRITE && mirror->out.merging &&
        pair->completed < mirror->out.last_write)
        return false;
    return pair->permits > RESERVED_PERMITS &&
           pair->posted - pair->completed < SENDS - RESERVED_SENDS;
}

static void post(struct mirror *mirror, const struct wire_write *write)
{
    struct queue_pair *pair = pair_of(mirror);
    const struct backlog *backlog = &mirror->channel.backlog;
    struct ibv_sge parts[WRITE_PARTS_MAX];
    struct ibv_send_wr request;
    int count = 0;

    for (uint64_t offset = write->offset, end = offset + write->size; offset < end; count++) {
        parts[count] = (struct ibv_sge){(uintptr_t)backlog_at(backlog, offset),
                                        (uint32_t)chunk_run(offset, end),
                                        backlog_chunk(backlog, offset)->slab->local_key};
        offset += parts[count].length;
    }
    request.next = NULL;
    request.sg_list = parts;
    request.num_sge = count;
    request.wr.rdma.remote_addr = write->address;
    request.wr.rdma.rkey = write->key;
    request.send_flags = count && write->size <= pair->inline_max ? IBV_SEND_INLINE : 0;
    if (write->size >= CHUNK_SIZE)
        mirror->out.burst = 0;
    else if (write->size && mirror->out.burst <= BURST)
        mirror->out.burst++;
    mirror->out.merging = mirror->out.burst > BURST;
    if (mirror->out.merging)
        request.send_flags |= IBV_SEND_SIGNALED;
    submit_with_note(pair, &request, write->note);
    mirror->out.last_write = pair->posted;
}

static bool has_room_for_extra(const struct queue_pair *pair)
{
    return pair->posted - pair->completed < SENDS && !pair->base.link.trouble;
}

static void count(struct queue_pair *pair)
{
    counter_add(work_requests, pair->posted - pair->posts_counted);
    counter_add(doorbells, pair->posted - pair->posts_counted);
    counter_add(completions, pair->completions);
    pair->posts_counted = pair->posted;
    pair->completions = 0;
}

static void ask_for_completion(struct queue_pair *pair, uint64_t write)
{
    if (pair->signalled < write && has_room_for_extra(pair))
        submit(pair,
               &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED});
}

static bool has_delivered(struct mirror *mirror)
{
    struct queue_pair *pair = pair_of(mirror);

    ask_for_completion(pair, mirror->out.last_write);
    queue_pair_drain(&pair->base.link);
    count(pair);
    return pair->completed >= mirror->out.last_write;
}

static bool post_receives(struct queue_pair *pair)
{
    struct ibv_recv_wr requests[RECEIVE_BATCH] = {0};
    struct ibv_recv_wr *refused = NULL;

    for (int i = 0; i < RECEIVE_BATCH - 1; i++)
        requests[i].next = &requests[i + 1];
    return ibv_post_recv(pair->qp, requests, &refused) == 0;
}

INLINE void take_write(struct queue_pair *pair, uint32_t note, uint32_t size)
{
    struct mirror *mirror = (struct mirror *)link_channel(&pair->base.link, note & NOTE_SLOT_MASK);

    pair->permits += (note >> NOTE_WIRE_SHIFT) * RECEIVE_BATCH;
    if (++pair->receives_used == RECEIVE_BATCH) {
        pair->receives_used = 0;
        pair->batches_owed++;
        if (!post_receives(pair))
            fail(pair, "ibv_post_recv");
    }
    if (unlikely(pair->permits > RECEIVES))
        fail(pair, "the peer returned too many permits");
    else if (mirror && mirror_expect(mirror, note, size))
        mirror_arrive(mirror, note, size);
}

void queue_pair_drain(struct link *link)
{
    struct queue_pair *pair = (struct queue_pair *)link;
    struct ibv_wc completions[COMPLETIONS_AT_ONCE];
    int taken = ibv_poll_cq(pair->cq, COMPLETIONS_AT_ONCE, completions);

    if (!taken)
        return;
    /* The permits bound the receives, so even a busy peer lets this end. */
    for (int rounds = (RECEIVES + SENDS) / COMPLETIONS_AT_ONCE; taken > 0; rounds--) {
        for (const struct ibv_wc *each = completions; each < completions + taken; each++) {
            if (unlikely(each->status != IBV_WC_SUCCESS))
                fail(pair, rdma.ibv_wc_status_str(each->status));
            else if (each->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
                take_write(pair, ntohl(each->imm_data), each->byte_len);
            else if (each->opcode == IBV_WC_RDMA_WRITE)
                pair->completed = each->wr_id;
            else
                fail(pair, "the peer sent a message");
        }
        pair->completions += (uint64_t)taken;
        taken = taken == COMPLETIONS_AT_ONCE && rounds
                    ? ibv_poll_cq(pair->cq, COMPLETIONS_AT_ONCE, completions)
                    : 0;
    }
    if (unlikely(taken < 0))
        fail(pair, "ibv_poll_cq");
    if (unlikely(pair->base.queue))
        mirror_resume(&pair->base);
    if (unlikely(pair->batches_owed >= BATCHES_BEFORE_RETURN) && pair->permits &&
        has_room_for_extra(pair))
        submit_with_note(pair, &(struct ibv_send_wr){0}, 0);
}

/* A completion queue cannot be disarmed, so the doorbell may ring once for nobody. */
void queue_pair_arm(struct link *link, bool armed)
{
    struct queue_pair *pair = (struct queue_pair *)link;
    int saved = errno;

    if (!armed || pair->armed)
        return;
    pair->armed = true;
    if (ibv_req_notify_cq(pair->cq, 0))
        fail(pair, "ibv_req_notify_cq");
    errno = saved;
}

void queue_pair_acknowledge(struct link *link)
{
    struct queue_pair *pair = (struct queue_pair *)link;
    struct ibv_cq *cq = NULL;
    void *context = NULL;
    int saved = errno;

    if (rdma.ibv_get_cq_event(pair->notifier, &cq, &context) == 0) {
        rdma.ibv_ack_cq_events(cq, 1);
        pair->armed = false;
    } else if (errno != EAGAIN) {
        fail(pair, "ibv_get_cq_event");
    }
    errno = saved;
}

/* A write that fails must be noticed even if its sender has turned to other things. */
static void watch(struct task *task)
{
    struct queue_pair *pair = CONTAINER_OF(task, struct queue_pair, watch);

    lock_take(&pair->base.link.lock);
    if (pair->base.link.state == LINK_READY) {
        queue_pair_drain(&pair->base.link);
        /* A device may take longer, so only a completion ends the watch. */
        if (pair->watches_left == 1 && pair->completed < pair->posted)
            ask_for_completion(pair, pair->posted);
        else if (pair->watches_left)
            pair->watches_left--;
        count(pair);
        if (pair->watches_left)
            task_schedule(task, DELAY_250_MS);
    }
    lock_release(&pair->base.link.lock);
}

static enum reason create_completion_queue(struct queue_pair *pair, struct ibv_context *context)
{
    struct link *link = &pair->base.link;

    pair->notifier = rdma.ibv_create_comp_channel(context);
    if (!pair->notifier)
        return rdma_core_failure("ibv_create_comp_channel");

    long error = sys(SYS_fcntl, pair->notifier->fd, F_SETFL, O_NONBLOCK);
    if (!error)
        error = own_adopt_foreign(&link->doorbell, &pair->notifier->fd);
    if (error)
        return reason_from_error(error);

    int vector =
        (int)((process_identity() / 2 + link->id / 2) % (unsigned)context->num_comp_vectors);
    pair->cq = rdma.ibv_create_cq(context, SENDS + RECEIVES, NULL, pair->notifier, vector);
    return pair->cq ? REASON_NONE : rdma_core_failure("ibv_create_cq");
}

/* No attribute gives the limit on inline data, so it is found by trying. */
static enum reason create_queue_pair(struct queue_pair *pair, struct rdma_cm_id *id,
                                     struct ibv_pd *pd)
{
    static const uint32_t inline_sizes[] = {256, 96, 48, 0};

    for (size_t i = 0; i < COUNT_OF(inline_sizes); i++) {
        struct ibv_qp_init_attr attributes = {
            .send_cq = pair->cq,
            .recv_cq = pair->cq,
            .cap = {SENDS, RECEIVES, pair->base.parts, 1, inline_sizes[i]},
            .qp_type = IBV_QPT_RC,
        };

        if (rdma.rdma_create_qp(id, pd, &attributes) == 0) {
            pair->qp = id->qp;
            pair->inline_max = inline_sizes[i];
            return REASON_NONE;
        }
    }
    return rdma_core_failure("rdma_create_qp");
}

enum reason queue_pair_create(struct queue_pair *pair, struct rdma_cm_id *id, struct domain *domain)
{
    static const struct wire wire = {admits, post, has_delivered};
    const struct ibv_device_attr *limits = &domain->device->limits;

    if (limits->max_qp_wr < SENDS || limits->max_cqe < SENDS + RECEIVES || limits->max_sge < 1 ||
        limits->max_mr_size < SLAB_MAX || id->verbs->num_comp_vectors < 1)
        return REASON_NO_DEVICE;
    pair->base.wire = &wire;
    pair->base.pool = &domain->pool;
    pair->base.parts = (unsigned)min_u64((unsigned)limits->max_sge, WRITE_PARTS_MAX);
    pair->permits = RECEIVES;
    pair->watch.run = watch;

    enum reason reason = create_completion_queue(pair, id->verbs);
    if (!reason)
        reason = create_queue_pair(pair, id, domain->pd);
    for (int posted = 0; !reason && posted < RECEIVES; posted += RECEIVE_BATCH)
        if (!post_receives(pair))
            reason = REASON_LINK_FAILED;
    return reason;
}

void queue_pair_destroy(struct queue_pair *pair, struct rdma_cm_id *id)
{
    struct own_fd *doorbell = &pair->base.link.doorbell;

    task_cancel(&pair->watch);
    count(pair);
    if (pair->qp)
        rdma.rdma_destroy_qp(id);
    if (pair->cq)
        rdma.ibv_destroy_cq(pair->cq);
    if (pair->notifier && own_is_open(doorbell))
        pair->notifier->fd = -1;
    doorbell->copy = NULL;
    if (pair->notifier)
        rdma.ibv_destroy_comp_channel(pair->notifier);
    pair->qp = NULL;
    pair->cq = NULL;
    pair->notifier = NULL;
}
