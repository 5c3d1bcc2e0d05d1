/* Making, growing and ending a completion queue. completions.c drains it. */
#include "transport/verbs/completion_queue.h"

#include <fcntl.h>

#include "memory/budget.h"
#include "runtime/real.h"
#include "transport/verbs/queue_pair.h"

/* Providers keep one entry empty and round up to a power of two, so these sizes waste nothing. */
enum { SHARED_RECEIVES = 511, FIRST_ENTRIES = 1023 };

/* Further threads share, or a thread for each connection would lock memory without bound. */
enum { THREADS_MAX = 8 };

/* With fewer shared receives than this, the device asks for a drain. */
enum { LOW_ON_RECEIVES = 64 };

static PER_PROCESS struct completion_queue *queues;

/* bnxt_re reports a ring twice as large as asked, half of which it keeps for itself. */
static void take_size(struct completion_queue *queue, unsigned asked)
{
    queue->entries = (unsigned)min_u64(asked, (unsigned)queue->cq->cqe);
}

static unsigned entries_per_pair(const struct completion_queue *queue)
{
    return queue->srq ? SENDS : SENDS + RECEIVE_CREDITS;
}

/* What its next member, or its last, adds to the locked memory. */
static int64_t cost_of_member(const struct completion_queue *queue)
{
    const struct provider *provider = queue->device->provider;

    return (int64_t)(provider->link_cost + (queue->members ? 0 : provider->thread_cost));
}

static unsigned doubled(const struct device *device, unsigned entries)
{
    return (unsigned)min_u64(2 * (uint64_t)entries + 1, (unsigned)device->limits.max_cqe);
}

/* Some providers cannot resize. The others keep pollers out meanwhile, so it must be rare. */
static bool make_room(struct completion_queue *queue)
{
    unsigned needed = queue->reserved + entries_per_pair(queue);
    unsigned larger = doubled(queue->device, queue->entries);

    if (needed > queue->entries && needed <= larger &&
        !queue->device->provider->is_unsafe_to_resize &&
        rdma.ibv_resize_cq(queue->cq, (int)larger) == 0)
        take_size(queue, larger);
    return needed <= queue->entries;
}

static enum reason open_doorbell(struct completion_queue *queue)
{
    queue->channel = rdma.ibv_create_comp_channel(queue->device->context);
    if (!queue->channel)
        return rdma_core_failure("ibv_create_comp_channel");

    long error = sys(SYS_fcntl, queue->channel->fd, F_SETFL, O_NONBLOCK);
    if (!error)
        error = own_adopt_foreign(&queue->context.doorbell, &queue->channel->fd);
    return error ? reason_from_error(error) : REASON_NONE;
}

static void destroy_receive_queue(struct completion_queue *queue)
{
    struct ibv_pd *pd = queue->srq->pd;

    rdma.ibv_destroy_srq(queue->srq);
    rdma.ibv_dealloc_pd(pd);
    queue->srq = NULL;
}

/*
 * Senders may be waiting, so a drain comes before the firmware's call as well as after it. The
 * request holds for one event. Without it, writes just wait for the program's next drain.
 */
void completion_queue_refill(struct completion_queue *queue)
{
    context_acknowledge(&queue->context);
    rdma.ibv_modify_srq(queue->srq, &(struct ibv_srq_attr){.srq_limit = LOW_ON_RECEIVES},
                        IBV_SRQ_LIMIT);
    context_acknowledge(&queue->context);
}

/* Its protection domain holds no memory. If any step fails, each pair has receives of its own. */
static void share_receives(struct completion_queue *queue)
{
    const struct device *device = queue->device;
    struct ibv_srq_init_attr wanted = {.srq_context = queue,
                                       .attr = {.max_wr = SHARED_RECEIVES, .max_sge = 1}};
    struct ibv_pd *pd = device->limits.max_srq > 0 && device->limits.max_srq_wr >= SHARED_RECEIVES
                            ? rdma.ibv_alloc_pd(device->context)
                            : NULL;

    queue->receive_parts = device->provider->needs_receive_part;
    queue->srq = pd ? rdma.ibv_create_srq(pd, &wanted) : NULL;
    if (!queue->srq) {
        if (pd)
            rdma.ibv_dealloc_pd(pd);
    } else if (wanted.attr.max_wr < SHARED_RECEIVES ||
               !completion_queue_post_receives(queue, NULL, SHARED_RECEIVES)) {
        destroy_receive_queue(queue);
    } else {
        queue->reserved = SHARED_RECEIVES;
        completion_queue_refill(queue);
    }
}

static enum reason create_queues(struct completion_queue *queue, unsigned entries)
{
    struct ibv_context *context = queue->device->context;

    if (context->num_comp_vectors < 1)
        return REASON_NO_DEVICE;
    enum reason reason = open_doorbell(queue);
    if (reason)
        return reason;

    int vector =
        (int)((process_identity() / 2 + queue->thread) % (unsigned)context->num_comp_vectors);
    queue->cq = rdma.ibv_create_cq(context, (int)entries, NULL, queue->channel, vector);
    if (!queue->cq)
        return rdma_core_failure("ibv_create_cq");
    take_size(queue, entries);
    if (queue->entries >= SHARED_RECEIVES + SENDS)
        share_receives(queue);
    return make_room(queue) ? REASON_NONE : REASON_NO_DEVICE;
}

/* Waiters may still hold the doorbell's number, so it stays open, and silent. */
static void destroy_queues(struct completion_queue *queue)
{
    struct own_fd *doorbell = &queue->context.doorbell;

    context_stop(&queue->context);
    own_mute(doorbell);
    if (queue->srq)
        destroy_receive_queue(queue);
    if (queue->cq)
        rdma.ibv_destroy_cq(queue->cq);
    if (queue->channel && own_is_open(doorbell))
        queue->channel->fd = -1;
    if (queue->channel)
        rdma.ibv_destroy_comp_channel(queue->channel);
}

static enum reason add_queue(const struct device *device, unsigned thread_number, unsigned entries,
                             struct completion_queue **queue)
{
    struct completion_queue *made = heap_new(struct completion_queue);

    if (!made)
        return REASON_NO_RESOURCES;
    made->context.operations = &completion_queue_operations;
    made->watch.run = completion_queue_watch;
    made->device = device;
    made->thread = thread_number;

    enum reason reason = create_queues(made, entries);
    if (reason) {
        destroy_queues(made);
        own_close(&made->context.doorbell);
        heap_delete(made);
        return reason;
    }
    context_start(&made->context);
    LL_PREPEND(queues, made);
    *queue = made;
    return REASON_NONE;
}

enum reason completion_queue_join(const struct device *device, unsigned thread_number,
                                  struct completion_queue **queue)
{
    struct completion_queue *found = queues;
    unsigned entries = doubled(device, FIRST_ENTRIES / 2);

    thread_number %= THREADS_MAX;
    for (; found; found = found->next) {
        if (found->device != device || found->thread != thread_number || found->failed)
            continue;
        if (make_room(found))
            break;
        /* Each further queue is twice as large, so that there are few to poll. */
        entries = (unsigned)max_u64(entries, doubled(device, found->entries));
    }

    enum reason reason = found ? REASON_NONE : add_queue(device, thread_number, entries, &found);
    if (reason || !found)
        return reason;
    found->reserved += entries_per_pair(found);
    budget_count_queues(cost_of_member(found));
    found->members++;
    found->users++;
    *queue = found;
    return REASON_NONE;
}

void completion_queue_release(struct completion_queue *queue)
{
    /* Its last completions must go before a new pair can get its number, or its room. */
    context_acknowledge(&queue->context);
    queue->reserved -= entries_per_pair(queue);
    queue->members--;
    budget_count_queues(-cost_of_member(queue));
    if (queue->members)
        return;
    LL_DELETE(queues, queue);
    destroy_queues(queue);
}

void completion_queue_close(struct completion_queue *queue)
{
    if (--queue->users)
        return;
    task_cancel(&queue->watch);
    context_close(&queue->context);
    heap_delete(queue);
}
