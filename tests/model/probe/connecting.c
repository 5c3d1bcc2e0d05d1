/* Connecting by hand, and the tables and events that a program needs for it. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "probe.h"

enum { NOBODY = 65534 };

static struct ibv_qp_attr query(const struct end *end)
{
    struct ibv_qp_attr attributes;

    MUST(ibv_query_qp(end->qp, &attributes, IBV_QP_STATE | IBV_QP_AV,
                      &(struct ibv_qp_init_attr){0}) == 0);
    return attributes;
}

CASE(connecting)
{
    terms.ah_attr.grh.traffic_class = 104;
    equip(&active);
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        printf("state %d\n", query(&active).qp_state);
        MUST(move(&active, state, active.qp->qp_num) == 0);
    }
    terms.min_rnr_timer = 5;
    show_error("another timer", ibv_modify_qp(active.qp, &terms, IBV_QP_MIN_RNR_TIMER));

    struct ibv_qp_attr seen = query(&active);
    printf("state %d, class %u, time-out %u, retries %u, timer %u, MTU %d\n", seen.qp_state,
           seen.ah_attr.grh.traffic_class, seen.timeout, seen.retry_cnt, seen.min_rnr_timer,
           seen.path_mtu);
}

CASE(a_write_is_retried_until_the_peer_is_ready_to_receive)
{
    terms.timeout = 17;
    equip(&active);
    equip(&passive);
    advance(&active, IBV_QPS_RTS, passive.qp->qp_num);
    advance(&passive, IBV_QPS_INIT, 0);
    MUST(post(write_of(NULL, 0)) == 0);
    show_silence(&active);
    advance(&passive, IBV_QPS_RTR, active.qp->qp_num);
    show_completion(&active);
}

CASE(the_peer_expects_another_address)
{
    equip(&active);
    equip(&passive);
    advance(&active, IBV_QPS_RTS, passive.qp->qp_num);
    MUST(inet_pton(AF_INET6, gid_file("gids", 0), &terms.ah_attr.grh.dgid) == 1);
    terms.ah_attr.grh.sgid_index = 0;
    advance(&passive, IBV_QPS_RTS, active.qp->qp_num);

    struct ibv_sge part = part_of(&active, 0, 8);
    MUST(post(write_of(&part, 1)) == 0);
    show_completion(&active);
    show_bytes(8);
}

CASE(an_address_that_nobody_has)
{
    equip(&active);
    advance(&active, IBV_QPS_INIT, 0);
    terms.ah_attr.grh.dgid.raw[15] = 77;
    show_error("connecting", move(&active, IBV_QPS_RTR, 100));
}

static int last_gid_index(void)
{
    struct ibv_port_attr port;

    MUST(ibv_query_port(device, terms.port_num, &port) == 0);
    return port.gid_tbl_len - 1;
}

CASE(an_empty_source_gid)
{
    equip(&active);
    advance(&active, IBV_QPS_INIT, 0);
    terms.ah_attr.grh.sgid_index = (uint8_t)last_gid_index();
    show_error("connecting", move(&active, IBV_QPS_RTR, 100));
}

CASE(stopping)
{
    struct end unused = {0};

    connect_ends();
    MUST(post_receive(&active, 100, 0) == 0 && post_receive(&passive, 200, 0) == 0);
    show_error("stopping", move(&active, IBV_QPS_ERR, 0));
    show_completion(&active);
    show_silence(&passive);
    show_error("stopping again", move(&active, IBV_QPS_ERR, 0));
    show_error("starting again", move(&active, IBV_QPS_RTS, 0));
    equip(&unused);
    show_error("stopping what never started", move(&unused, IBV_QPS_ERR, 0));
}

CASE(peer_destroyed)
{
    connect_ends();
    MUST(ibv_destroy_qp(passive.qp) == 0);

    struct ibv_send_wr write = write_of(NULL, 0);
    write.send_flags = 0;
    MUST(post(write) == 0);
    show_completion(&active);
    write.wr_id++;
    MUST(post(write) == 0);
    show_completion(&active);
}

static void write_and_show(size_t offset)
{
    struct ibv_sge part = part_of(&active, offset, 4);

    MUST(post(write_of(&part, 1)) == 0);
    show_completion(&active);
    show_bytes(6);
}

CASE(reopening_after_fork)
{
    connect_ends();
    write_and_show(0);
    if (fork() == 0) {
        close(device->cmd_fd);
        close(device->async_fd);
        active = (struct end){.name = "the child's active"};
        passive = (struct end){.name = "the child's passive"};
        open_device();
        connect_ends();
        write_and_show(4);
        exit(EXIT_SUCCESS);
    }
    show_fate();
    show_bytes(6);
    write_and_show(8);
}

static void register_within(const char *what, rlim_t limit)
{
    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}) == 0);
    show_error(what, ibv_reg_mr(active.pd, active.buffer, 1, 0) ? 0 : errno);
}

CASE(after_dropping_privileges)
{
    connect_ends();
    MUST(setuid(NOBODY) == 0);
    show_error("a domain", ibv_alloc_pd(device) ? 0 : errno);
    register_within("within the limit", 1 << 20);
    register_within("beyond the limit", BUFFER_SIZE);
    register_within("with a limit of 0", 0);
}

CASE(gid_table)
{
    int own = terms.ah_attr.grh.sgid_index;
    int last = last_gid_index();

    printf("in use: %.30s\n", gid_file("gids", own));
    printf("its interface exists: %d\n", if_nametoindex(gid_file("gid_attrs/ndevs", own)) != 0);
    printf("empty: %s\n", gid_file("gids", last));
    printf("its type: %s\n", gid_file("gid_attrs/types", last));
    printf("its interface: %s\n", gid_file("gid_attrs/ndevs", last));
    printf("beyond the table: %s\n", gid_file("gids", last + 1));
    printf("partition: %s\n", gid_file("pkeys", 0));
}

/* The test changes the device meanwhile, and then ends this. */
CASE(events)
{
    struct ibv_async_event event;

    fcntl(device->async_fd, F_SETFL, O_NONBLOCK);
    show_error("at first", ibv_get_async_event(device, &event) ? errno : 0);
    while (is_readable(device->async_fd, PATIENCE_MS)) {
        MUST(ibv_get_async_event(device, &event) == 0);
        printf("event %d, port %d\n", event.event_type, event.element.port_num);
        ibv_ack_async_event(&event);
    }
}

/* The rest show what only the model does. */

CASE(ports)
{
    for (struct ibv_device **each = ibv_get_device_list(NULL); each && *each; each++) {
        struct ibv_context *context = ibv_open_device(*each);
        struct ibv_port_attr port;

        MUST(context);
        for (uint8_t number = 1; ibv_query_port(context, number, &port) == 0; number++)
            printf("%s port %u: %s, width %u, speed %u, MTU %d, %s\n", ibv_get_device_name(*each),
                   number, ibv_port_state_str(port.state), port.active_width, port.active_speed,
                   128 << port.active_mtu,
                   port.link_layer == IBV_LINK_LAYER_INFINIBAND ? "InfiniBand" : "Ethernet");
    }
}

/* The test gives the device a second port, on InfiniBand. */
CASE(by_lid)
{
    struct ibv_port_attr port;

    MUST(ibv_query_port(device, 2, &port) == 0);
    terms.port_num = 2;
    for (int error = 0; error < 2; error++) {
        terms.ah_attr = (struct ibv_ah_attr){.dlid = port.lid + error, .port_num = 2};
        connect_ends();
        write_and_show(0);
    }
}

/* The test looks at the queue pairs and changes the port meanwhile. */
CASE(writing_until_it_fails)
{
    terms.ah_attr.grh.traffic_class = 104;
    terms.ah_attr.sl = 3;
    connect_ends();
    puts("connected");
    for (enum ibv_wc_status status = IBV_WC_SUCCESS; !status;) {
        MUST(post(write_of(NULL, 0)) == 0);
        if ((status = await_completion(&active).status))
            printf("status %d\n", status);
    }
}
