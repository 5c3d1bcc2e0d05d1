/* Usage: probe ADDRESS CASE... Each case runs in a process of its own. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

enum { CASES_MAX = 96, GIDS_SEARCHED = 16 };

struct end active = {.name = "active"}, passive = {.name = "passive"};
struct ibv_context *device;
struct ibv_qp_cap wanted = {DEPTH, DEPTH, 2, 1, INLINE_SIZE};
int wanted_entries = 1024;
struct ibv_qp_attr terms = {
    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
    .path_mtu = IBV_MTU_1024,
    .rq_psn = 0xfffffe, /* it soon wraps */
    .sq_psn = 0xfffffe,
    .min_rnr_timer = 14,
    .timeout = 14,
    .retry_cnt = 3,
};

static union ibv_gid address = {.raw = {[10] = 0xff, 0xff}};
static struct {
    const char *name;
    void (*run)(void);
} cases[CASES_MAX];
static int case_count;

void offer(const char *name, void (*run)(void))
{
    MUST(case_count < CASES_MAX);
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void give_up(const char *what)
{
    fprintf(stderr, "probe: %s failed: %s\n", what, strerror(errno));
    exit(EXIT_FAILURE);
}

void show_error(const char *what, int error)
{
    printf("%s: %s\n", what, error ? strerrorname_np(error) : "done");
}

bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

void show_fate(void)
{
    int status = 0;

    MUST(wait(&status) > 0);
    if (status)
        puts(WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : "gave up");
}

const char *gid_file(const char *folder, int index)
{
    static char text[64];
    char path[IBV_SYSFS_PATH_MAX + 64];

    snprintf(path, sizeof path, "%s/ports/%u/%s/%d", device->device->ibdev_path, terms.port_num,
             folder, index);

    int fd = open(path, O_RDONLY);
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    if (size <= 0)
        return "unreadable";
    text[size - 1] = '\0';
    return text;
}

static bool find_own_gid(void)
{
    struct ibv_port_attr port;
    union ibv_gid gid;

    for (terms.port_num = 1; ibv_query_port(device, terms.port_num, &port) == 0; terms.port_num++) {
        for (int i = 0; i < GIDS_SEARCHED; i++) {
            terms.ah_attr = (struct ibv_ah_attr){
                .grh = {address, .sgid_index = i, .hop_limit = 64},
                .is_global = 1,
                .port_num = terms.port_num,
            };
            if (inet_pton(AF_INET6, gid_file("gids", i), &gid) == 1 &&
                memcmp(&gid, &address, sizeof gid) == 0 &&
                strcmp(gid_file("gid_attrs/types", i), "RoCE v2") == 0)
                return true;
        }
    }
    return false;
}

void open_device(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    for (int i = 0;; i++) {
        MUST(list && list[i] && (device = ibv_open_device(list[i])));
        if (find_own_gid())
            break;
        ibv_close_device(device);
    }
    ibv_free_device_list(list);
}

void equip(struct end *end)
{
    end->buffer =
        mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(end->buffer != MAP_FAILED);
    for (int i = 0; i < BUFFER_SIZE; i++)
        end->buffer[i] = end == &active ? 'a' + i % 26 : '.';
    MUST(end->pd || (end->pd = ibv_alloc_pd(device)));
    end->region =
        ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);
    if (!end->cq) {
        MUST(end->notifier = ibv_create_comp_channel(device));
        end->cq = ibv_create_cq(device, wanted_entries, end, end->notifier, 0);
    }
    MUST(end->region && end->cq);

    struct ibv_qp_init_attr attributes = {.send_cq = end->cq,
                                          .recv_cq = end->cq,
                                          .srq = end->srq,
                                          .cap = wanted,
                                          .qp_type = IBV_QPT_RC};
    MUST(end->qp = ibv_create_qp(end->pd, &attributes));
    end->granted = attributes.cap;
}

int mask_for(enum ibv_qp_state state)
{
    static const int masks[IBV_QPS_UNKNOWN] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };

    return IBV_QP_STATE | masks[state];
}

int move(struct end *end, enum ibv_qp_state state, uint32_t peer)
{
    terms.qp_state = state;
    terms.dest_qp_num = peer;
    return errno = ibv_modify_qp(end->qp, &terms, mask_for(state));
}

void advance(struct end *end, enum ibv_qp_state state, uint32_t peer)
{
    while (end->qp->state < state)
        MUST(move(end, end->qp->state + 1, peer) == 0);
}

void join(struct end *one, struct end *other)
{
    advance(one, IBV_QPS_RTS, other->qp->qp_num);
    advance(other, IBV_QPS_RTS, one->qp->qp_num);
}

void connect_ends(void)
{
    equip(&active);
    equip(&passive);
    join(&active, &passive);
}

struct ibv_srq *make_shared_queue(uint32_t *size)
{
    struct ibv_srq_init_attr attributes = {.attr = {.max_wr = *size, .max_sge = 1}};
    struct ibv_pd *pd = ibv_alloc_pd(device);
    struct ibv_srq *srq = pd ? ibv_create_srq(pd, &attributes) : NULL;

    MUST(srq);
    *size = attributes.attr.max_wr;
    return srq;
}

struct ibv_sge part_of(const struct end *end, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)end->buffer + offset, length, end->region->lkey};
}

struct ibv_send_wr write_of(struct ibv_sge *parts, int count)
{
    static uint64_t last_id;

    return (struct ibv_send_wr){
        .wr_id = ++last_id,
        .sg_list = parts,
        .num_sge = count,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .imm_data = htonl(1234),
        .wr.rdma = {(uintptr_t)passive.buffer, passive.region ? passive.region->rkey : 0},
    };
}

int post_from(struct end *end, struct ibv_send_wr request)
{
    struct ibv_send_wr *refused = NULL;

    return ibv_post_send(end->qp, &request, &refused);
}

int post(struct ibv_send_wr request)
{
    return post_from(&active, request);
}

int post_receive(struct end *end, uint64_t id, uint32_t room)
{
    struct ibv_sge part = room ? part_of(end, 0, room) : (struct ibv_sge){0};
    struct ibv_recv_wr request = {id, NULL, &part, room > 0 || end->srq};
    struct ibv_recv_wr *refused = NULL;

    return end->srq ? ibv_post_srq_recv(end->srq, &request, &refused)
                    : ibv_post_recv(end->qp, &request, &refused);
}

struct ibv_wc await_any(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    for (int waited = 0, pause = 1; ibv_poll_cq(cq, 1, &wc) == 0; waited += pause++) {
        MUST(waited < PATIENCE_MS);
        usleep(pause * 1000);
    }
    return wc;
}

struct ibv_wc await_completion(struct end *end)
{
    struct ibv_wc wc = await_any(end->cq);

    MUST(wc.qp_num == end->qp->qp_num);
    return wc;
}

void show_completion(struct end *end)
{
    struct ibv_wc wc = await_completion(end);

    printf("%s: request %lu, status %d", end->name, wc.wr_id, wc.status);
    if (!wc.status)
        printf(", opcode %d", wc.opcode);
    if (!wc.status && wc.opcode & IBV_WC_RECV)
        printf(", %u bytes", wc.byte_len);
    if (!wc.status && wc.opcode & IBV_WC_RECV && wc.wc_flags & IBV_WC_WITH_IMM)
        printf(", immediate %u", ntohl(wc.imm_data));
    putchar('\n');
}

void show_silence(struct end *end)
{
    usleep(QUIET_MS * 1000);
    printf("%s: %d more completions\n", end->name, ibv_poll_cq(end->cq, 1, &(struct ibv_wc){0}));
}

void show_bytes(int count)
{
    printf("bytes: %.*s\n", count, passive.buffer);
}

static void run(const char *name)
{
    int index = 0;

    while (index < case_count && strcmp(cases[index].name, name) != 0)
        index++;
    MUST(index < case_count);
    printf("== %s\n", name);
    if (fork() == 0) {
        open_device();
        cases[index].run();
        exit(EXIT_SUCCESS);
    }
    show_fate();
}

int main(int argc, char **argv)
{
    MUST(argc > 2 && inet_pton(AF_INET, argv[1], &address.raw[12]) == 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 2; i < argc; i++)
        run(argv[i]);
    return 0;
}
