/* Many processes. Each hub has a queue pair to every other process, and writes once on each. */
#include <arpa/inet.h>
#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe.h"

enum { PROCESSES_MAX = 1001, RNR_FOR_EVER = 7, LIFETIME_S = 100 };

static struct {
    pthread_barrier_t barrier;
    uint32_t numbers[PROCESSES_MAX][PROCESSES_MAX]; /* of one's queue pair to another */
} * board;

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    MUST(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void take_part(int self, int peer_limit)
{
    static struct end ends[PROCESSES_MAX];
    uint32_t receives = DEPTH - 1;
    struct ibv_srq *srq = make_shared_queue(&receives);
    struct ibv_cq *cq = ibv_create_cq(device, 2 * peer_limit, NULL, NULL, 0);
    int descriptors = count_descriptors();
    int peers = 0;

    MUST(cq);
    for (int peer = 0; peer < peer_limit; peer++) {
        ends[peer] = (struct end){.cq = cq, .srq = srq};
        if (peer == self)
            continue;
        equip(&ends[peer]);
        board->numbers[self][peer] = ends[peer].qp->qp_num;
        peers++;
    }
    pthread_barrier_wait(&board->barrier);
    for (int peer = 0; peer < peer_limit; peer++)
        if (peer != self)
            advance(&ends[peer], IBV_QPS_RTS, board->numbers[peer][self]);
    while (receives--)
        MUST(post_receive(&ends[0], 0, 0) == 0);
    pthread_barrier_wait(&board->barrier);

    struct ibv_send_wr write = write_of(NULL, 0);
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.imm_data = htonl(self);
    for (int peer = 0; peer < peer_limit; peer++)
        MUST(peer == self || post_from(&ends[peer], write) == 0);
    for (int i = 0; i < 2 * peers; i++) {
        struct ibv_wc wc = await_any(cq);

        MUST(wc.status == IBV_WC_SUCCESS);
        if (wc.opcode & IBV_WC_RECV)
            MUST(wc.qp_num == board->numbers[self][ntohl(wc.imm_data)] &&
                 post_receive(&ends[0], 0, 0) == 0);
    }
    pthread_barrier_wait(&board->barrier);
    if (self == 0)
        printf("%d peers took %d descriptors\n", peers, count_descriptors() - descriptors);
}

static void gather(int processes, int hubs)
{
    pthread_barrierattr_t shared;

    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(board != MAP_FAILED);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &shared, processes);
    terms.rnr_retry = RNR_FOR_EVER;
    wanted = (struct ibv_qp_cap){1, 0, 1, 0, 0};
    for (int self = 0; self < processes; self++) {
        if (fork() == 0) {
            alarm(LIFETIME_S); /* in case another never comes to the barrier */
            open_device();
            take_part(self, self < hubs ? processes : hubs);
            exit(EXIT_SUCCESS);
        }
    }
    while (processes--)
        show_fate();
}

CASE(a_thousand_to_one)
{
    gather(1001, 1);
}

CASE(sixty_four_all_to_all)
{
    gather(64, 64);
}
