/* A queue pair on a provider that grants what the test chooses. */
#include <sys/eventfd.h>

#include "transport/verbs/queue_pair.h"
#include "unit.h"

static struct ibv_qp_cap most; /* that the provider grants */
static int entries_max;
static unsigned polls;
static bool arms_while_polled;
static struct ibv_send_wr last_write;
static uint32_t last_size;
static bool resizes;

static struct ibv_context context = {.num_comp_vectors = 1};
static struct device *device;
static struct arena arena;
static struct queue_pair pair;

static struct ibv_comp_channel *create_comp_channel(struct ibv_context *unused)
{
    struct ibv_comp_channel *channel = heap_new(struct ibv_comp_channel);

    (void)unused;
    channel->fd = eventfd(0, 0);
    return channel;
}

static struct ibv_cq *create_cq(struct ibv_context *owner, int entries, void *unused,
                                struct ibv_comp_channel *channel, int vector)
{
    struct ibv_cq *cq = heap_new(struct ibv_cq);

    (void)unused, (void)channel, (void)vector;
    *cq = (struct ibv_cq){.context = owner, .cqe = entries < entries_max ? entries : entries_max};
    return cq;
}

static int resize_cq(struct ibv_cq *cq, int entries)
{
    if (resizes)
        cq->cqe = entries;
    return resizes ? 0 : EOPNOTSUPP;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *asked)
{
    static struct ibv_qp qp = {.context = &context};

    (void)pd;
    asked->cap = most;
    return &qp;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)qp, (void)request, (void)refused;
    return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)qp, (void)refused;
    assert_in_range(request->num_sge, 0, most.max_send_sge);
    last_write = *request;
    last_size = 0;
    for (int i = 0; i < request->num_sge; i++)
        last_size += request->sg_list[i].length;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    (void)cq, (void)room, (void)completions;
    if (arms_while_polled)
        completion_queue_operations.arm(&pair.queue->context, true);
    polls++;
    return 0;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited)
{
    (void)cq, (void)solicited;
    return 0;
}

static int be_generous(void **state)
{
    (void)state;
    /* Each test gets a device of its own, and so a new completion queue. */
    device = heap_new(struct device);
    device->context = &context;
    rdma.ibv_create_comp_channel = create_comp_channel;
    rdma.ibv_create_cq = create_cq;
    rdma.ibv_resize_cq = resize_cq;
    rdma.ibv_create_qp = create_qp;
    context.ops = (struct ibv_context_ops){.post_send = post_send,
                                           .post_recv = post_recv,
                                           .poll_cq = poll_cq,
                                           .req_notify_cq = req_notify_cq};
    device->limits = (struct ibv_device_attr){
        .max_qp_wr = 4096, .max_cqe = 1 << 20, .max_sge = 8, .max_mr_size = WINDOW_MAX};
    device->provider = provider_of(SOFT_ROCE_VENDOR);
    most = (struct ibv_qp_cap){4096, 4096, 8, 8, 1024};
    entries_max = 1 << 20;
    resizes = true;
    return 0;
}

static enum reason create(void)
{
    pair = (struct queue_pair){.memory.arena = &arena};
    return queue_pair_create(&pair, device);
}

/* The backlog's first two chunks lie together, and the third does not. */
static void post(uint64_t offset, size_t size)
{
    static char memory[4 * CHUNK_SIZE];
    static struct segment segment;
    static struct extent extent = {.segment = &segment};
    static struct slab slab = {.source_data = &extent};
    static const struct buffer chunks[] = {
        {memory, &slab}, {memory + CHUNK_SIZE, &slab}, {memory + 3 * CHUNK_SIZE, &slab}};
    static struct rdma_lane lane = {.lane.link = &pair.base.link};

    for (size_t i = 0; i < COUNT_OF(chunks); i++)
        lane.lane.backlog.chunks[i] = &chunks[i];
    lane.out.posted = offset;
    pair.base.wire->post(&lane, size);
}

static bool goes_inline(uint64_t offset, size_t size)
{
    post(offset, size);
    return last_write.send_flags & IBV_SEND_INLINE;
}

static unsigned writes_admitted(void)
{
    struct rdma_lane lane = {.lane.link = &pair.base.link};
    unsigned count = 0;

    for (; pair.base.wire->admits(&lane, 0); count++)
        pair.base.wire->post(&lane, 0);
    return count;
}

TEST(only_a_write_in_one_part_goes_inline)
{
    assert_int_equal(create(), REASON_NONE);
    assert_true(goes_inline(2 * CHUNK_SIZE - 16, 16));
    assert_false(goes_inline(2 * CHUNK_SIZE - 8, 16));
}

TEST(inline_writes_and_parts_stay_within_what_was_granted)
{
    most.max_inline_data = 64;
    most.max_send_sge = 2;
    assert_int_equal(create(), REASON_NONE);
    assert_true(goes_inline(0, 64));
    assert_false(goes_inline(0, 65));
    assert_int_equal(pair.parts, 2);
}

TEST(an_unknown_provider_gets_plain_writes_that_end_where_the_memory_does)
{
    device->provider = provider_of(0);
    assert_int_equal(create(), REASON_NONE);
    assert_false(goes_inline(0, 1));
    post(5, 3 * CHUNK_SIZE - 10);
    assert_int_equal(last_write.num_sge, 1);
    assert_int_equal(last_size, 2 * CHUNK_SIZE - 5);
}

TEST(writes_stay_within_the_queues_that_were_granted)
{
    most.max_send_wr = 40;
    assert_int_equal(create(), REASON_NONE);
    assert_in_range(writes_admitted(), 30, 40);
}

/* Returns how many completion queues that takes. */
static unsigned create_pairs(unsigned count)
{
    const struct completion_queue *last = NULL;
    unsigned queues = 0;

    for (unsigned i = 0; i < count; i++) {
        assert_int_equal(create(), REASON_NONE);
        assert_in_range(pair.queue->members * (SENDS + RECEIVE_CREDITS), 1, pair.queue->cq->cqe);
        queues += pair.queue != last;
        last = pair.queue;
    }
    return queues;
}

TEST(one_completion_queue_grows_to_hold_all_that_its_pairs_could_put_in_it)
{
    assert_int_equal(create_pairs(1000), 1);
}

TEST(a_provider_that_cannot_resize_needs_only_a_few_completion_queues)
{
    resizes = false;
    assert_in_range(create_pairs(1000), 2, 7);
}

TEST(a_device_that_grants_too_few_receives_is_not_used)
{
    most.max_recv_wr = RECEIVE_CREDITS - 1;
    assert_int_equal(create(), REASON_NO_DEVICE);
}

TEST(a_poll_follows_an_arming_during_a_drain)
{
    assert_int_equal(create(), REASON_NONE);
    arms_while_polled = true;
    context_drain(&pair.queue->context);
    assert_int_equal(polls, 2);
}

TEST(bnxt_re_is_never_asked_to_resize)
{
    device->provider = provider_of(0x14e4);
    rdma.ibv_resize_cq = NULL;
    assert_in_range(create_pairs(100), 2, 7);
}

#define PAIR_TEST(name) cmocka_unit_test_setup(name, be_generous)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(only_a_write_in_one_part_goes_inline),
        PAIR_TEST(inline_writes_and_parts_stay_within_what_was_granted),
        PAIR_TEST(an_unknown_provider_gets_plain_writes_that_end_where_the_memory_does),
        PAIR_TEST(writes_stay_within_the_queues_that_were_granted),
        PAIR_TEST(one_completion_queue_grows_to_hold_all_that_its_pairs_could_put_in_it),
        PAIR_TEST(a_provider_that_cannot_resize_needs_only_a_few_completion_queues),
        PAIR_TEST(bnxt_re_is_never_asked_to_resize),
        PAIR_TEST(a_device_that_grants_too_few_receives_is_not_used),
        PAIR_TEST(a_poll_follows_an_arming_during_a_drain),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
