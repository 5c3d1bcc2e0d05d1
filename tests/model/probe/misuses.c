/* What the man pages forbid. A strict model aborts each of these, and a device gives an error. */
#include <sys/mman.h>
#include <unistd.h>

#include "probe.h"

static struct ibv_sge part;

static struct ibv_send_wr small_write(void)
{
    connect_ends();
    part = part_of(&active, 0, 8);
    return write_of(&part, 1);
}

static void show_failure(struct ibv_send_wr write)
{
    MUST(post(write) == 0);
    show_completion(&active);
    show_bytes(8);
}

/* Soft-RoCE reports a flush here, where the standard has a local protection error. */
static void show_local_failure(struct ibv_send_wr write)
{
    MUST(post(write) == 0);
    printf("failed: %d\n", await_completion(&active).status != IBV_WC_SUCCESS);
    show_bytes(8);
}

CASE(wrong_remote_key)
{
    struct ibv_send_wr write = small_write();

    write.wr.rdma.rkey += 0x1000;
    show_failure(write);
}

CASE(key_of_another_domain)
{
    struct ibv_send_wr write = small_write();

    write.wr.rdma.remote_addr = (uintptr_t)active.buffer;
    write.wr.rdma.rkey = active.region->rkey;
    show_failure(write);
}

CASE(key_without_the_right)
{
    struct ibv_send_wr write = small_write();
    struct ibv_mr *region = ibv_reg_mr(passive.pd, passive.buffer, 8, IBV_ACCESS_LOCAL_WRITE);

    MUST(region);
    write.wr.rdma.rkey = region->rkey;
    show_failure(write);
}

CASE(deregistered_key)
{
    struct ibv_send_wr write = small_write();

    MUST(ibv_dereg_mr(passive.region) == 0);
    show_failure(write);
}

CASE(past_the_remote_bound)
{
    struct ibv_send_wr write = small_write();

    write.wr.rdma.remote_addr += BUFFER_SIZE - 7;
    show_failure(write);
}

CASE(wrong_local_key)
{
    struct ibv_send_wr write = small_write();

    part.lkey += 0x1000;
    show_local_failure(write);
}

CASE(past_the_local_bound)
{
    struct ibv_send_wr write = small_write();
    struct ibv_mr *region = ibv_reg_mr(active.pd, active.buffer, 7, 0);

    MUST(region);
    part.lkey = region->lkey;
    show_local_failure(write);
}

CASE(no_receive)
{
    struct ibv_send_wr write = small_write();

    write.opcode = IBV_WR_SEND;
    show_failure(write);
}

CASE(too_many_parts)
{
    struct ibv_sge parts[64] = {0};

    connect_ends();
    printf("refused: %d\n", post(write_of(parts, (int)active.granted.max_send_sge + 1)) != 0);
}

CASE(too_much_inline)
{
    struct ibv_send_wr write = small_write();

    part.length = active.granted.max_inline_data + 1;
    write.send_flags |= IBV_SEND_INLINE;
    printf("refused: %d\n", post(write) != 0);
}

CASE(receive_queue_overrun)
{
    connect_ends();
    for (uint32_t i = 0; i < active.granted.max_recv_wr; i++)
        MUST(post_receive(&active, i, 0) == 0);
    show_error("one more", post_receive(&active, 0, 0));
}

CASE(domain_in_use)
{
    equip(&active);
    show_error("destroying it", ibv_dealloc_pd(active.pd));
}

CASE(completion_queue_in_use)
{
    equip(&active);
    show_error("destroying it", ibv_destroy_cq(active.cq));
}

CASE(completion_channel_in_use)
{
    equip(&active);
    show_error("destroying it", ibv_destroy_comp_channel(active.notifier));
}

CASE(remote_write_without_local_write)
{
    equip(&active);
    show_error("registering",
               ibv_reg_mr(active.pd, active.buffer, 8, IBV_ACCESS_REMOTE_WRITE) ? 0 : errno);
}

static void modify(enum ibv_qp_state state, int mask)
{
    equip(&active);
    advance(&active, state - 1, active.qp->qp_num);
    terms.qp_state = state;
    show_error("modifying", ibv_modify_qp(active.qp, &terms, mask));
}

CASE(connecting_twice)
{
    connect_ends();
    show_error("connecting", move(&active, IBV_QPS_RTR, passive.qp->qp_num));
}

CASE(attribute_missing)
{
    modify(IBV_QPS_RTS, mask_for(IBV_QPS_RTS) & ~IBV_QP_MAX_QP_RD_ATOMIC);
}

CASE(attribute_too_early)
{
    modify(IBV_QPS_RTR, mask_for(IBV_QPS_RTR) | IBV_QP_TIMEOUT);
}

CASE(no_such_port)
{
    terms.port_num = 9;
    modify(IBV_QPS_INIT, mask_for(IBV_QPS_INIT));
}

CASE(no_global_route)
{
    terms.ah_attr.is_global = 0;
    modify(IBV_QPS_RTR, mask_for(IBV_QPS_RTR));
}

CASE(gids_of_two_families)
{
    terms.ah_attr.grh.sgid_index = 0; /* which is link-local IPv6 */
    modify(IBV_QPS_RTR, mask_for(IBV_QPS_RTR));
}

CASE(timeout_out_of_range)
{
    terms.timeout = 32;
    modify(IBV_QPS_RTS, mask_for(IBV_QPS_RTS));
}

/* The active end has the usual terms, and the passive end has them with one changed. */
#define WRITE_DESPITE(change)                                                                      \
    do {                                                                                           \
        equip(&active);                                                                            \
        equip(&passive);                                                                           \
        advance(&active, IBV_QPS_RTS, passive.qp->qp_num);                                         \
        (change);                                                                                  \
        advance(&passive, IBV_QPS_RTS, active.qp->qp_num);                                         \
        part = part_of(&active, 0, BUFFER_SIZE);                                                   \
        show_failure(write_of(&part, 1));                                                          \
    } while (0)

CASE(another_sequence_number)
{
    WRITE_DESPITE(terms.rq_psn -= 100);
}

CASE(writes_not_allowed)
{
    WRITE_DESPITE(terms.qp_access_flags = 0);
}

CASE(another_mtu)
{
    WRITE_DESPITE(terms.path_mtu = IBV_MTU_512);
}

/* On a device the rest hang, do harm unseen, or differ by provider. */

CASE(send_before_connecting)
{
    equip(&active);
    post(write_of(NULL, 0));
}

/* The writes are long over, but only a polled completion frees their slots. */
CASE(send_queue_overrun)
{
    struct ibv_send_wr write = small_write();

    write.send_flags = 0;
    for (uint32_t i = 0; i <= active.granted.max_send_wr; i++) {
        post(write);
        usleep(1000);
    }
}

CASE(completion_queue_overrun)
{
    wanted_entries = 3;

    struct ibv_send_wr write = small_write();
    for (int i = 0; i <= active.cq->cqe; i++)
        MUST(post(write) == 0);
    sleep(20);
}

/* The test makes every write late. */
CASE(buffer_changed)
{
    MUST(post(small_write()) == 0);
    active.buffer[7]++;
    show_completion(&active);
}

CASE(unmapped_while_registered)
{
    struct ibv_send_wr write = small_write();

    munmap(passive.buffer, BUFFER_SIZE);
    MUST(post(write) == 0);
    show_completion(&active);
}

CASE(completion_event_unacknowledged)
{
    struct ibv_send_wr write = small_write();

    MUST(ibv_req_notify_cq(active.cq, 0) == 0 && post(write) == 0);
    MUST(ibv_get_cq_event(active.notifier, &(struct ibv_cq *){0}, &(void *){0}) == 0);
    ibv_destroy_qp(active.qp);
    ibv_destroy_cq(active.cq);
}

CASE(mtu_above_the_ports)
{
    terms.path_mtu = IBV_MTU_4096;
    connect_ends();
}

CASE(receive_before_initialising)
{
    equip(&active);
    post_receive(&active, 0, 0);
}

CASE(use_after_fork)
{
    struct ibv_send_wr write = small_write();

    if (fork() == 0) {
        open_device();
        _exit(post(write));
    }
    show_fate();
}
