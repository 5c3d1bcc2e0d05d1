/* ring_echo WAY: a process talks to itself. WAY says which of its calls go through liburing. */
#include <arpa/inet.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EXCHANGES = 3000, SIZE = 4000 };

static struct io_uring ring;
static char sent[SIZE], received[SIZE];

static int finish_request(void)
{
    struct io_uring_cqe *completion = NULL;

    if (io_uring_submit_and_wait(&ring, 1) != 1 || io_uring_peek_cqe(&ring, &completion))
        abort();

    int result = completion->res;
    io_uring_cqe_seen(&ring, completion);
    return result;
}

static void exchange(int from, int to, bool by_ring)
{
    sent[0]++;
    if (by_ring)
        io_uring_prep_send(io_uring_get_sqe(&ring), from, sent, SIZE, 0);
    if ((by_ring ? finish_request() : write(from, sent, SIZE)) != SIZE)
        abort();
    if (by_ring)
        io_uring_prep_recv(io_uring_get_sqe(&ring), to, received, SIZE, MSG_WAITALL);
    if ((by_ring ? finish_request() : recv(to, received, SIZE, MSG_WAITALL)) != SIZE ||
        memcmp(sent, received, SIZE) != 0)
        abort();
}

/* A plug-in's host calls this too. */
int talk(const char *way);

int talk(const char *way)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int near = socket(AF_INET, SOCK_STREAM, 0);

    /* Netty makes a ring in this way, only to see whether it can. */
    close((int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}));
    if (io_uring_queue_init(4, &ring, 0) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        connect(near, (struct sockaddr *)&address, sizeof address))
        abort();

    int far = accept(listener, NULL, NULL);
    io_uring_prep_nop(io_uring_get_sqe(&ring));
    if (finish_request())
        abort();
    for (int i = 0; i < EXCHANGES; i++) {
        exchange(near, far,
                 strcmp(way, "sockets") == 0 ||
                     (strcmp(way, "later") == 0 && i > EXCHANGES / 2 && i % 2));
        if (i < 100)
            usleep(1000);
    }
    return 0;
}

int main(int argc, char **argv)
{
    return argc == 2 ? talk(argv[1]) : 2;
}
