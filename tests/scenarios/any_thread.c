/*
 * Several threads send on a connection while another runs its event loop and yet another ends it,
 * at a random moment and in each of the ways that a correct program can.
 *
 *     any_thread echo HOST                      reports its port, and echoes for ever
 *     any_thread dial HOST PORT PATH ROUNDS     reports when all are done
 *
 * TCP may interleave the senders anywhere, so each byte names its sender and its own place in that
 * sender's sequence. Every accepted outcome is one that kernel TCP gives: try PATH "tcp".
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "support.h"

enum { SENDERS = 4, LONGEST_SEND = 3000, WARM_UP_BYTES = 20000, LONGEST_DELAY_US = 10000 };
enum { SEND_PAUSE_US = 500, LOOP_TICK_MS = 10, ROUND_DEADLINE_S = 60, STILL_OPEN = -1 };

enum ending {
    BY_SHUTDOWN, /* every accepted byte comes back, then EOF */
    BY_DUP2,     /* the JDK's close: a dead socket takes the descriptor's place */
    BY_CLOSE,    /* under a lock, lest a late call reach whatever gets the number next */
    BY_PEER,     /* the senders keep replying on a connection that the peer has closed */
    ENDINGS,
};

struct round {
    enum ending ending;
    int fd;
    bool closed; /* under `closing` */
    pthread_rwlock_t closing;
    atomic_bool ended;
    atomic_uint next_sender;
    atomic_uint_fast64_t echoed;
    uint64_t sent[SENDERS];
    uint64_t received[SENDERS];
    int send_error[SENDERS];
    int receive_error; /* 0 for EOF, or STILL_OPEN */
};

static uint8_t lane_byte(unsigned sender, uint64_t offset)
{
    return (offset * 0x9e3779b97f4a7c15 >> 58) * SENDERS + sender;
}

static void check_lanes(uint64_t offsets[SENDERS], const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned sender = bytes[i] % SENDERS;

        if (bytes[i] != lane_byte(sender, offsets[sender]))
            die("wrong byte from sender %u at offset %" PRIu64, sender, offsets[sender]);
        offsets[sender]++;
    }
}

static ssize_t transfer(struct round *round, bool sending, void *bytes, size_t size)
{
    pthread_rwlock_rdlock(&round->closing);
    int fd = round->closed ? -1 : round->fd;
    ssize_t moved = sending ? send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(fd, bytes, size, MSG_DONTWAIT);
    int error = errno;
    pthread_rwlock_unlock(&round->closing);
    return moved < 0 ? -error : moved;
}

static void *keep_sending(void *argument)
{
    struct round *round = argument;
    unsigned sender = round->next_sender++;
    uint8_t bytes[LONGEST_SEND];

    for (;; usleep(SEND_PAUSE_US)) {
        size_t size = 1 + random() % LONGEST_SEND;

        for (size_t i = 0; i < size; i++)
            bytes[i] = lane_byte(sender, round->sent[sender] + i);
        ssize_t sent = transfer(round, true, bytes, size);
        if (sent > 0) {
            round->sent[sender] += sent;
        } else if (sent != -EAGAIN) {
            round->send_error[sender] = (int)-sent;
            return NULL;
        }
    }
}

static void *run_event_loop(void *argument)
{
    struct round *round = argument;
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = must(epoll_create1(0), "epoll_create1");
    uint8_t bytes[16 * 1024];

    must(epoll_ctl(epoll, EPOLL_CTL_ADD, round->fd, &event), "epoll_ctl");
    while (round->receive_error == STILL_OPEN) {
        /* A closed descriptor leaves its epoll set without an event. */
        if (must(epoll_wait(epoll, &event, 1, LOOP_TICK_MS), "epoll_wait") == 0 && !round->ended)
            continue;
        ssize_t received = transfer(round, false, bytes, sizeof bytes);
        if (received > 0) {
            check_lanes(round->received, bytes, received);
            round->echoed += received;
        } else if (received != -EAGAIN) {
            round->receive_error = (int)-received;
        }
    }
    close(epoll);
    return NULL;
}

static void replace_with_dead_socket(int fd)
{
    int pair[2];

    must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
    close(pair[1]);
    must(dup2(pair[0], fd), "dup2");
    close(pair[0]);
}

/* The peer closes a connection when the next one arrives. */
static void have_peer_close(const struct sockaddr_in *server)
{
    close(connect_to(server));
}

static void end_connection(struct round *round, const struct sockaddr_in *server)
{
    if (round->ending == BY_SHUTDOWN) {
        must(shutdown(round->fd, SHUT_WR), "shutdown");
    } else if (round->ending == BY_DUP2) {
        replace_with_dead_socket(round->fd);
    } else if (round->ending == BY_CLOSE) {
        pthread_rwlock_wrlock(&round->closing);
        must(close(round->fd), "close");
        round->closed = true;
        pthread_rwlock_unlock(&round->closing);
    } else {
        have_peer_close(server);
    }
    round->ended = true;
}

static void check_results(const struct round *round)
{
    int refusal = round->ending == BY_CLOSE ? EBADF : EPIPE;
    int last_read = round->ending == BY_CLOSE ? EBADF : 0;
    int resets = 0;

    /* A reader that has lost bytes hears of the reset even if a sender has. */
    if (round->receive_error != last_read &&
        !(round->receive_error == ECONNRESET && round->ending == BY_PEER))
        die("ending %d: recv: %s", round->ending, strerror(round->receive_error));
    for (unsigned i = 0; i < SENDERS; i++) {
        if (round->send_error[i] == ECONNRESET)
            resets++;
        else if (round->send_error[i] != refusal)
            die("ending %d: send: %s", round->ending, strerror(round->send_error[i]));
        if (round->received[i] > round->sent[i] ||
            (round->ending == BY_SHUTDOWN && round->received[i] != round->sent[i]))
            die("ending %d: sent %" PRIu64 " bytes, and %" PRIu64 " came back", round->ending,
                round->sent[i], round->received[i]);
    }
    if (resets > (round->ending == BY_PEER))
        die("ending %d: %d senders reported a reset", round->ending, resets);
}

/* Returns whether the kernel's TCP had carried none of the echo when the connection was ended. */
static bool play_round(enum ending ending, const struct sockaddr_in *server, const char *path)
{
    struct round round = {
        .ending = ending,
        .fd = connect_to(server),
        .closing = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .receive_error = STILL_OPEN,
    };
    pthread_t threads[SENDERS + 1];

    alarm(ROUND_DEADLINE_S);
    threads[SENDERS] = start_thread(run_event_loop, &round);
    await_path(round.fd, path);
    for (int i = 0; i < SENDERS; i++)
        threads[i] = start_thread(keep_sending, &round);
    while (round.echoed < WARM_UP_BYTES)
        usleep(SEND_PAUSE_US);
    usleep(random() % LONGEST_DELAY_US);

    bool off_tcp = kernel_bytes_received(round.fd) == 0;
    end_connection(&round, server);
    for (int i = 0; i <= SENDERS; i++)
        pthread_join(threads[i], NULL);
    check_results(&round);
    if (!round.closed)
        must(close(round.fd), "close");
    return off_tcp;
}

/* Ends with the stream, with a reset, or as soon as another connection is waiting. */
static void echo_one(int fd, int listener)
{
    struct pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = listener, .events = POLLIN}};
    uint64_t offsets[SENDERS] = {0};
    uint8_t bytes[16 * 1024];

    while (must(poll(watched, 2, -1), "poll") && !watched[1].revents) {
        ssize_t moved = recv(fd, bytes, sizeof bytes, 0);

        if (moved > 0) {
            check_lanes(offsets, bytes, moved);
            moved = send(fd, bytes, moved, MSG_NOSIGNAL);
        }
        if (moved < 0 && errno != ECONNRESET && errno != EPIPE)
            die("echo: %m");
        if (moved <= 0)
            break;
    }
    must(close(fd), "close");
}

static _Noreturn void echo(const char *host)
{
    int listener = listen_on_any_port(host, 0);

    report("{\"port\":%u}", local_port(listener));
    for (;;)
        echo_one(must(accept(listener, NULL, NULL), "accept"), listener);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "echo") == 0)
        echo(argv[2]);
    if (argc != 6 || strcmp(argv[1], "dial") != 0)
        die("usage: echo HOST | dial HOST PORT PATH ROUNDS");

    struct sockaddr_in server = parse_address(argv[2], argv[3]);
    uint64_t rounds = parse_number(argv[5]);
    uint64_t off_tcp = 0;

    for (uint64_t i = 0; i < rounds; i++)
        off_tcp += play_round(i % ENDINGS, &server, argv[4]);
    report("{\"rounds_off_tcp\":%" PRIu64 "}", off_tcp);
    return 0;
}
