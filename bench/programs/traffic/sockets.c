#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/uio.h>

#include "shunt.h"
#include "traffic.h"

int open_socket(int type)
{
    int fd = socket(AF_INET, type, 0);

    if (fd < 0)
        err(1, "socket");
    return fd;
}

int connect_to_server(void)
{
    int fd = open_socket(SOCK_STREAM);

    if (connect(fd, (struct sockaddr *)&options.address, sizeof options.address))
        err(1, "connect");
    return fd;
}

void prepare_connection(int fd)
{
    /* Nagle's algorithm is what makes TCP good at streams of small messages: leave it on there. */
    int no_delay = !options.stream || options.packets;

    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay))
        err(1, "TCP_NODELAY");
    if (options.wait != WAIT_BLOCK && fcntl(fd, F_SETFL, O_NONBLOCK))
        err(1, "O_NONBLOCK");
}

int open_epoll(void)
{
    int epoll = epoll_create1(0);

    if (epoll < 0)
        err(1, "epoll_create1");
    return epoll;
}

void watch(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event))
        err(1, "epoll_ctl");
}

static void await_selector(int fd, short events)
{
    static _Thread_local int epoll;
    struct epoll_event event = {.events = (uint32_t)events};

    if (!epoll)
        epoll = open_epoll();
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) || epoll_wait(epoll, &event, 1, 60000) != 1 ||
        epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL))
        err(1, "epoll");
}

void await_events(int fd, short events)
{
    if (options.wait == WAIT_SELECTOR)
        await_selector(fd, events);
    else if (options.wait != WAIT_SPIN && poll(&(struct pollfd){fd, events, 0}, 1, -1) < 0)
        err(1, "poll");
}

static void await_retry(int fd, short events, const char *call)
{
    if (errno != EAGAIN)
        err(1, "%s", call);
    await_events(fd, events);
}

static ssize_t send_some(int fd, const char *from, size_t size)
{
    struct iovec parts[] = {{(char *)from, size / 2}, {(char *)from + size / 2, size - size / 2}};

    return options.vectors ? writev(fd, parts, 2) : send(fd, from, size, 0);
}

void send_all(int fd, const char *from, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send_some(fd, from + done, size - done);

        if (sent < 0)
            await_retry(fd, POLLOUT, "send");
        else
            done += (size_t)sent;
    }
}

size_t receive_some(int fd, char *to, size_t size)
{
    ssize_t received;

    while ((received = recv(fd, to, size, 0)) < 0)
        await_retry(fd, POLLIN, "recv");
    return (size_t)received;
}

bool receive_all(int fd, char *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t received = receive_some(fd, to + done, size - done);

        if (received == 0)
            return false;
        done += received;
    }
    return true;
}

void receive_reply(int fd, char *to)
{
    if (!receive_all(fd, to, options.size))
        errx(1, "the server closed a connection");
}

void exchange(int fd, char *buffer)
{
    send_all(fd, buffer, options.size);
    receive_reply(fd, buffer);
}

bool is_accelerated(int fd)
{
    struct shunt_info info;

    return shunt_query(fd, &info) == 0 && info.send_path != SHUNT_PATH_TCP &&
           (options.stream || info.receive_path != SHUNT_PATH_TCP);
}

void exchange_until_accelerated(int fd, char *buffer)
{
    uint64_t deadline = now_ns() + UPGRADE_PATIENCE_NS;

    do {
        exchange(fd, buffer);
        if (now_ns() > deadline)
            errx(1, "a connection never left TCP");
    } while (options.await_upgrade && !is_accelerated(fd));
}

uint64_t kernel_bytes(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size))
        err(1, "TCP_INFO");
    return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}
