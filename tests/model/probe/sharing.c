/* One completion queue and one receive queue, for queue pairs in several protection domains. */
#include <arpa/inet.h>
#include <pthread.h>
#include <unistd.h>

#include "probe.h"

enum { PAIRS = 3, RNR_FOR_EVER = 7 };

static struct end senders[PAIRS], receivers[PAIRS];
static uint32_t shared_size = DEPTH - 1;

static void connect_all(void)
{
    struct ibv_srq *srq = make_shared_queue(&shared_size);

    for (int i = 0; i < PAIRS; i++) {
        senders[i].name = "sender";
        receivers[i] = (struct end){"receiver", .cq = receivers[0].cq, .srq = srq};
        equip(&senders[i]);
        equip(&receivers[i]);
        join(&senders[i], &receivers[i]);
    }
}

/* Writes a digit, with the bounds and key of `target`'s buffer. */
static void start_write(int from, int target)
{
    struct ibv_sge part = part_of(&senders[from], 0, 1);
    struct ibv_send_wr write = write_of(&part, 1);

    senders[from].buffer[0] = (char)('0' + from);
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.imm_data = htonl(from);
    write.wr.rdma.remote_addr = (uintptr_t)receivers[target].buffer;
    write.wr.rdma.rkey = receivers[target].region->rkey;
    MUST(post_from(&senders[from], write) == 0);
}

static void write_from(int from)
{
    start_write(from, from);
    MUST(await_completion(&senders[from]).status == IBV_WC_SUCCESS);
}

static void offer_receives(uint32_t count)
{
    static uint64_t last_id = 100;

    while (count--)
        MUST(post_receive(&receivers[0], last_id++, 0) == 0);
}

static int receiver_of(const struct ibv_wc *wc)
{
    for (int i = 0; i < PAIRS; i++)
        if (receivers[i].qp && receivers[i].qp->qp_num == wc->qp_num)
            return i;
    return -1;
}

static void show_arrival(struct ibv_wc wc)
{
    printf("receiver %d: request %lu, status %d, opcode %d, %u bytes, immediate %u, byte %c\n",
           receiver_of(&wc), wc.wr_id, wc.status, wc.opcode, wc.byte_len, ntohl(wc.imm_data),
           receivers[ntohl(wc.imm_data)].buffer[0]);
}

static void show_arrivals(int count)
{
    while (count--)
        show_arrival(await_any(receivers[0].cq));
}

static void destroy_receiver(int index)
{
    MUST(ibv_destroy_qp(receivers[index].qp) == 0);
    receivers[index].qp = NULL;
}

CASE(shared_queues)
{
    connect_all();
    offer_receives(shared_size);
    for (int i = 0; i < 4; i++)
        write_from(2 * i % PAIRS);
    show_arrivals(4);
    show_silence(&receivers[0]);
}

CASE(a_write_waits_for_a_shared_receive)
{
    terms.rnr_retry = RNR_FOR_EVER;
    connect_all();
    start_write(1, 1);
    /* This is longer than all the retries for a peer that is silent. */
    for (int i = 0; i < 5; i++)
        show_silence(&senders[1]);
    offer_receives(1);
    show_arrivals(1);
    show_completion(&senders[1]);
}

CASE(few_shared_receives_raise_one_event)
{
    struct ibv_async_event event;

    connect_all();
    offer_receives(4);
    MUST(ibv_modify_srq(receivers[0].srq, &(struct ibv_srq_attr){.srq_limit = 3}, IBV_SRQ_LIMIT) ==
         0);
    for (int left = 3; left >= 0; left--) {
        write_from(0);
        if (!is_readable(device->async_fd, 100))
            continue;
        MUST(ibv_get_async_event(device, &event) == 0 && event.element.srq == receivers[0].srq);
        printf("event %d with %d left\n", event.event_type, left);
        ibv_ack_async_event(&event);
    }
}

CASE(a_stopped_pair_leaves_the_shared_receives)
{
    connect_all();
    offer_receives(2);
    write_from(1);
    MUST(move(&receivers[1], IBV_QPS_ERR, 0) == 0);
    show_arrivals(1);
    show_silence(&receivers[1]);
    destroy_receiver(1);
    write_from(2);
    show_arrivals(1);
    offer_receives(shared_size);
}

/* Returns how many of the destroyed pair's completions came. */
static int destroy_unpolled(bool verbose)
{
    int stale = 0;

    connect_all();
    offer_receives(shared_size);
    for (int i = 0; i < 5; i++)
        write_from(i % 2 ? 1 : i / 2 % 2 * 2);
    destroy_receiver(1);
    for (struct ibv_wc wc; ibv_poll_cq(receivers[0].cq, 1, &wc) == 1;) {
        if (receiver_of(&wc) < 0)
            stale++;
        else if (verbose)
            show_arrival(wc);
    }
    return stale;
}

CASE(destroying_a_pair_leaves_the_completions_of_others)
{
    destroy_unpolled(true);
}

CASE(resizing)
{
    wanted_entries = 3;
    connect_all();
    offer_receives(shared_size);
    /* The entries that are left lie across the end of the ring. */
    for (int i = 0; i < 5; i++) {
        write_from(i % PAIRS);
        show_arrivals(i < 2);
    }
    show_error("too small", ibv_resize_cq(receivers[0].cq, 1));
    MUST(ibv_req_notify_cq(receivers[0].cq, 0) == 0);
    show_error("larger", ibv_resize_cq(receivers[0].cq, 100));
    printf("large enough: %d\n", receivers[0].cq->cqe >= 100);
    for (int i = 0; i < 6; i++)
        write_from(i % PAIRS);
    printf("still armed: %d\n", is_readable(receivers[0].notifier->fd, PATIENCE_MS));
    show_arrivals(9);
}

static _Atomic bool resized;

static void *resize_often(void *cq)
{
    for (int i = 0; i < 40; i++)
        MUST(ibv_resize_cq(cq, i % 2 ? 1000 : 100) == 0);
    resized = true;
    return NULL;
}

CASE(resizing_beside_a_poll)
{
    pthread_t thread;
    uint64_t expected = 100;
    bool in_order = true;

    connect_all();
    MUST(pthread_create(&thread, NULL, resize_often, receivers[0].cq) == 0);
    do {
        offer_receives(PAIRS);
        for (int i = 0; i < PAIRS; i++)
            start_write(i, i);
        for (int i = 0; i < PAIRS; i++) {
            MUST(await_completion(&senders[i]).status == IBV_WC_SUCCESS);
            in_order &= await_any(receivers[0].cq).wr_id == expected++;
        }
    } while (!resized);
    printf("each came once: %d\n", in_order);
    show_silence(&receivers[0]);
}

/* Misuses. */

CASE(key_of_a_pair_that_shares_the_queue)
{
    connect_all();
    offer_receives(1);
    start_write(0, 1);
    show_completion(&senders[0]);
    printf("byte %c\n", receivers[1].buffer[0]);
}

CASE(shared_queue_overrun)
{
    connect_all();
    offer_receives(shared_size);
    show_error("one more", post_receive(&receivers[0], 0, 0));
}

CASE(shared_queue_in_use)
{
    connect_all();
    show_error("destroying it", ibv_destroy_srq(receivers[0].srq));
}

CASE(own_receive_beside_a_shared_queue)
{
    connect_all();
    receivers[0].srq = NULL;
    post_receive(&receivers[0], 0, 0);
}

CASE(async_event_unacknowledged)
{
    struct ibv_async_event event;

    connect_all();
    MUST(move(&receivers[0], IBV_QPS_ERR, 0) == 0 && ibv_get_async_event(device, &event) == 0);
    MUST(event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp == receivers[0].qp);
    destroy_receiver(0);
}

/* The rest differ by provider. */

CASE(unpolled_completions_of_a_destroyed_pair)
{
    int stale = destroy_unpolled(false);
    int room = 0;

    while (post_receive(&receivers[0], 0, 0) == 0)
        room++;
    printf("%d come, and %d of 5 slots are free\n", stale, room);
}

CASE(large_shared_queues)
{
    struct ibv_srq_init_attr attributes = {.attr = {.max_wr = 511, .max_sge = 1}};
    struct ibv_cq *cq = ibv_create_cq(device, 63, NULL, NULL, 0);
    struct ibv_pd *pd = ibv_alloc_pd(device);
    struct ibv_device_attr limits;

    MUST(cq && pd && ibv_query_device(device, &limits) == 0);
    show_error("resizing", ibv_resize_cq(cq, 1023));
    show_error(limits.max_srq ? "offered" : "not offered",
               ibv_create_srq(pd, &attributes) ? 0 : errno);
}
