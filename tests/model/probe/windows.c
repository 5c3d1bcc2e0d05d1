/* Memory windows of type 2, which show part of a registration to one queue pair. */
#include "probe.h"

enum { SHOWN_FROM = 4, SHOWN = 8 };

static struct ibv_mw *window;
static struct ibv_sge part;

/* Returns a write that fills the passive end's window. */
static struct ibv_send_wr connect_and_bind(void)
{
    connect_ends();

    struct ibv_mr *region = ibv_reg_mr(passive.pd, passive.buffer, BUFFER_SIZE,
                                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    uintptr_t start = (uintptr_t)passive.buffer + SHOWN_FROM;

    MUST(region && (window = ibv_alloc_mw(passive.pd, IBV_MW_TYPE_2)));

    uint32_t key = ibv_inc_rkey(window->rkey);
    MUST(post_from(
             &passive,
             (struct ibv_send_wr){
                 .opcode = IBV_WR_BIND_MW,
                 .send_flags = IBV_SEND_SIGNALED,
                 .bind_mw = {window, key, {region, start, SHOWN, IBV_ACCESS_REMOTE_WRITE}}}) == 0);
    show_completion(&passive);
    part = part_of(&active, 0, SHOWN);

    struct ibv_send_wr write = write_of(&part, 1);
    write.wr.rdma.remote_addr = start;
    write.wr.rdma.rkey = key;
    return write;
}

static void show_outcome(struct end *end, struct ibv_send_wr write)
{
    MUST(post_from(end, write) == 0);
    show_completion(end);
    show_bytes(16);
}

CASE(write_through_a_window)
{
    show_outcome(&active, connect_and_bind());
}

CASE(past_the_windows_bound)
{
    struct ibv_send_wr write = connect_and_bind();

    write.wr.rdma.remote_addr++;
    show_outcome(&active, write);
}

CASE(window_that_has_gone)
{
    struct ibv_send_wr write = connect_and_bind();

    MUST(ibv_dealloc_mw(window) == 0);
    show_outcome(&active, write);
}

CASE(window_of_another_pair_in_the_domain)
{
    struct ibv_send_wr write = connect_and_bind();
    struct end stranger = {.name = "stranger"};
    struct end neighbour = {.name = "neighbour", .pd = passive.pd};

    equip(&stranger);
    equip(&neighbour);
    join(&stranger, &neighbour);
    part = part_of(&stranger, 0, SHOWN);
    memset(stranger.buffer, '!', SHOWN);
    show_outcome(&stranger, write);
}
