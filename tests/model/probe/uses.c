/* What a correct program can meet once it is connected. */
#include "probe.h"

static void write_two_parts(unsigned flags)
{
    connect_ends();

    struct ibv_sge parts[] = {part_of(&active, 0, 5), part_of(&active, 10, 7)};
    struct ibv_send_wr write = write_of(parts, 2);
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.send_flags |= flags;
    MUST(post_receive(&passive, 100, 0) == 0 && post(write) == 0);
    if (flags & IBV_SEND_INLINE)
        memset(active.buffer, '!', BUFFER_SIZE);
    show_completion(&passive);
    for (int i = 0; i < 16; i++)
        passive.buffer[i] = passive.buffer[i] ? passive.buffer[i] : '0';
    show_bytes(16);
    show_completion(&active);
}

CASE(write_with_immediate)
{
    write_two_parts(0);
}

CASE(inline_write)
{
    write_two_parts(IBV_SEND_INLINE);
}

CASE(empty_write_needs_no_key)
{
    connect_ends();

    struct ibv_send_wr write = write_of(NULL, 0);
    write.wr.rdma.rkey = 0;
    write.wr.rdma.remote_addr = 0;
    MUST(post(write) == 0);
    show_completion(&active);
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    MUST(post_receive(&passive, 100, 0) == 0 && post(write) == 0);
    show_completion(&passive);
}

CASE(unsignalled_writes_land_in_order)
{
    connect_ends();
    for (int i = 0; i < 8; i++) {
        struct ibv_sge part = part_of(&active, i, 8 - i);
        struct ibv_send_wr write = write_of(&part, 1);

        write.send_flags = i == 7 ? IBV_SEND_SIGNALED : 0;
        MUST(post(write) == 0);
    }
    show_completion(&active);
    show_bytes(10);
    show_silence(&active);
    show_silence(&passive);
}

CASE(message)
{
    connect_ends();

    struct ibv_sge part = part_of(&active, 0, 6);
    struct ibv_send_wr send = write_of(&part, 1);
    send.opcode = IBV_WR_SEND;
    MUST(post_receive(&passive, 100, 64) == 0 && post(send) == 0);
    show_completion(&passive);
    show_bytes(8);
    show_completion(&active);
}

static void show_notification(const char *when)
{
    struct ibv_cq *cq = NULL;
    void *context = NULL;

    MUST(post(write_of(NULL, 0)) == 0);
    bool notified = is_readable(active.notifier->fd, 5 * QUIET_MS);
    printf("%s: %s\n", when, notified ? "notified" : "not notified");
    if (notified) {
        MUST(ibv_get_cq_event(active.notifier, &cq, &context) == 0 && context == &active);
        ibv_ack_cq_events(cq, 1);
    }
}

CASE(notification)
{
    connect_ends();
    show_notification("never armed");
    show_completion(&active);
    MUST(ibv_req_notify_cq(active.cq, 0) == 0 && ibv_req_notify_cq(active.cq, 0) == 0);
    show_notification("armed twice");
    show_notification("not armed again");
    show_completion(&active);
    show_completion(&active);
}

/* The rest tell profiles apart, or show what only the model does. */

CASE(arming_without_a_poll)
{
    connect_ends();
    MUST(ibv_req_notify_cq(active.cq, 0) == 0);
    show_notification("the first time");
    MUST(ibv_req_notify_cq(active.cq, 0) == 0);
    show_notification("the second time");
}

CASE(large_queues)
{
    wanted = (struct ibv_qp_cap){384, 256, 4, 1, 256};
    wanted_entries = 640;
    equip(&active);
    printf("inline: %u\n", active.granted.max_inline_data);
}

CASE(many_writes)
{
    connect_ends();
    for (int i = 0; i < 200; i++) {
        struct ibv_sge part = part_of(&active, 0, 10);

        MUST(post(write_of(&part, 1)) == 0);
        show_completion(&active);
    }
}
