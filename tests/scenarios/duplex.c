/*
 * Usage: duplex ADDRESS BYTES
 *
 * Two processes send each other BYTES at once, one waiting in epoll and the other in poll, and then
 * end the connection in order. Each prints the path that it was on, and dies on any wrong result.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pattern.h"
#include "support.h"

static void await(int fd, int set, bool writing)
{
    struct epoll_event event = {.events = EPOLLIN | (writing ? EPOLLOUT : 0)};

    if (set < 0) {
        must(poll(&(struct pollfd){fd, (short)event.events, 0}, 1, -1), "poll");
    } else {
        must(epoll_ctl(set, EPOLL_CTL_MOD, fd, &event), "epoll_ctl");
        must(epoll_wait(set, &event, 1, -1), "epoll_wait");
    }
}

static size_t moved(ssize_t result, const char *call)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        die("%s gave %zd: %m", call, result);
    return (size_t)MAX(result, 0);
}

static void converse(int fd, int set, uint64_t size)
{
    static char buffer[PATTERN_CHUNK];
    struct pattern out = pattern_between(local_port(fd), peer_port(fd));
    struct pattern in = pattern_between(peer_port(fd), local_port(fd));
    const char *path = "";

    if (set >= 0)
        must(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){0}), "epoll_ctl");
    while (out.offset < size || in.offset < size) {
        /* The last byte waits for the peer's first, since the peer cannot shut down before it. */
        size_t part = MIN(size - out.offset - (in.offset == 0), PATTERN_CHUNK);

        await(fd, set, part);
        if (part) {
            path = path_of(fd);
            out.offset += moved(send(fd, pattern_peek(&out, part), part, MSG_DONTWAIT), "send");
        }
        if (in.offset < size)
            pattern_check(&in, buffer,
                          moved(recv(fd, buffer, sizeof buffer, MSG_DONTWAIT), "recv"));
    }
    must(shutdown(fd, SHUT_WR), "shutdown");
    if (recv(fd, buffer, 1, 0) != 0)
        die("the stream did not end cleanly: %m");
    must(close(fd), "close");
    report("%s", path);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        die("usage: duplex ADDRESS BYTES");

    int listener = listen_on_any_port(argv[1], 0);
    struct sockaddr_in address = parse_address(argv[1], "0");
    int status = 0;

    address.sin_port = htons(local_port(listener));
    if (must(fork(), "fork") == 0) {
        close(listener);
        converse(connect_to(&address), -1, parse_number(argv[2]));
        return 0;
    }
    converse(must(accept(listener, NULL, NULL), "accept"), must(epoll_create1(0), "epoll_create1"),
             parse_number(argv[2]));
    must(wait(&status), "wait");
    return status != 0;
}
