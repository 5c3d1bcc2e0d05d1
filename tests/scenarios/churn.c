/*
 * Connects, upgrades, transfers and closes, over and over, from many threads.
 *
 *     churn serve HOST                       reports its port, and serves for ever
 *     churn dial HOST PORT PATH CYCLES       reports when all are done, and lingers
 *
 * Descriptor numbers are reused all the time, across threads, and no socket is ever taken out of
 * its epoll set. So an event that outlives its connection meets another connection's tag.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "pattern.h"
#include "support.h"

enum { THREADS = 8, MESSAGE = 2000, EVENT_DEADLINE_MS = 30000 };

struct cycle {
    int fd;
    int epoll;
    uint64_t tag;
    struct pattern out;
    struct pattern in;
};

static atomic_uint_fast64_t cycles_begun;
static atomic_uint_fast64_t cycles_done;
static atomic_uint_fast64_t replies_off_tcp;
static uint64_t cycles_wanted;
static int listener;
static struct sockaddr_in server;
static const char *path;

static struct cycle begin_cycle(int fd, int epoll, uint64_t tag)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP, .data.u64 = tag};
    uint16_t ours = local_port(fd);
    uint16_t theirs = peer_port(fd);

    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    return (struct cycle){fd, epoll, tag, pattern_between(ours, theirs),
                          pattern_between(theirs, ours)};
}

static uint32_t next_events(const struct cycle *cycle, int timeout_ms)
{
    struct epoll_event events[2];
    int count = must(epoll_wait(cycle->epoll, events, 2, timeout_ms), "epoll_wait");

    for (int i = 0; i < count; i++)
        if (events[i].data.u64 != cycle->tag)
            die("cycle %" PRIu64 " got an event for cycle %" PRIu64, cycle->tag,
                events[i].data.u64);
    return count ? events[0].events : 0;
}

static void expect_events(const struct cycle *cycle, uint32_t expected)
{
    uint32_t events = next_events(cycle, expected ? EVENT_DEADLINE_MS : 0);

    if (events != expected)
        die("cycle %" PRIu64 " on %s: events %#x, not %#x, after %" PRIu64 " bytes", cycle->tag,
            path_of(cycle->fd), events, expected, cycle->in.offset);
}

static void send_message(struct cycle *cycle)
{
    if (send(cycle->fd, pattern_peek(&cycle->out, MESSAGE), MESSAGE, MSG_NOSIGNAL) != MESSAGE)
        die("cycle %" PRIu64 ": send: %m", cycle->tag);
    cycle->out.offset += MESSAGE;
}

/* The peer closes only after our next step, so any sign of a close here is false. */
static void receive_message(struct cycle *cycle)
{
    char buffer[MESSAGE];

    for (size_t left = MESSAGE; left > 0;) {
        expect_events(cycle, EPOLLIN);
        ssize_t received = recv(cycle->fd, buffer, left, MSG_DONTWAIT);
        if (received <= 0)
            die("cycle %" PRIu64 ": recv gave %zd: %m", cycle->tag, received);
        pattern_check(&cycle->in, buffer, received);
        left -= received;
    }
}

/* Otherwise the client sends a second message, which tells the server to close. */
static bool client_closes_first(uint16_t client_port)
{
    /* The kernel gives connect() even ports while it can, so the lowest bit tells nothing. */
    return client_port / 2 % 2 == 0;
}

static void expect_close(const struct cycle *cycle)
{
    char byte;

    /* The kernel can show EPOLLIN alone while it is still taking the FIN in. */
    uint32_t events = next_events(cycle, EVENT_DEADLINE_MS);
    ssize_t received = recv(cycle->fd, &byte, 1, MSG_DONTWAIT);
    if (!events || received != 0)
        die("cycle %" PRIu64 ": events %#x, and recv gave %zd, not EOF: %m", cycle->tag, events,
            received);
    expect_events(cycle, EPOLLIN | EPOLLRDHUP);
}

static void *serve(void *unused)
{
    int epoll = must(epoll_create1(0), "epoll_create1");

    for (;;) {
        int fd = must(accept(listener, NULL, NULL), "accept");
        struct cycle cycle = begin_cycle(fd, epoll, ++cycles_begun);
        bool client_first = client_closes_first(peer_port(fd));

        receive_message(&cycle);
        send_message(&cycle);
        if (client_first)
            expect_close(&cycle);
        else
            receive_message(&cycle);
        must(close(fd), "close");
        expect_events(&cycle, 0);
    }
    return unused;
}

static void *dial(void *unused)
{
    int epoll = must(epoll_create1(0), "epoll_create1");

    for (uint64_t tag; (tag = ++cycles_begun) <= cycles_wanted; cycles_done++) {
        struct cycle cycle = begin_cycle(connect_to(&server), epoll, tag);

        expect_events(&cycle, 0);
        await_path(cycle.fd, path);
        expect_events(&cycle, 0);
        send_message(&cycle);
        receive_message(&cycle);
        replies_off_tcp += kernel_bytes_received(cycle.fd) == 0;
        if (!client_closes_first(local_port(cycle.fd))) {
            send_message(&cycle);
            expect_close(&cycle);
        }
        must(close(cycle.fd), "close");
        expect_events(&cycle, 0);
    }
    close(epoll);
    return unused;
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(body, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        listener = listen_on_any_port(argv[2], 0);
        report("{\"port\":%u}", local_port(listener));
        run_threads(serve);
    } else if (argc == 6 && strcmp(argv[1], "dial") == 0) {
        server = parse_address(argv[2], argv[3]);
        path = argv[4];
        cycles_wanted = parse_number(argv[5]);
        run_threads(dial);
        report("{\"cycles\":%" PRIuFAST64 ",\"replies_off_tcp\":%" PRIuFAST64 "}", cycles_done,
               replies_off_tcp);
        linger();
    }
    die("usage: serve HOST | dial HOST PORT PATH CYCLES");
}
