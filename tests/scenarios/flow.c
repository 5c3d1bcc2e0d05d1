#include "flow.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "shunt.h"
#include "support.h"

static void become_open(struct flow *flow)
{
    uint16_t port = local_port(flow->fd);

    flow->state = FLOW_OPEN;
    flow->out = pattern_between(port, flow->peer_port);
    flow->in = pattern_between(flow->peer_port, port);
}

static void become_failed(struct flow *flow, int error)
{
    flow->state = FLOW_FAILED;
    flow->error = error;
}

void flow_connect(struct flow *flow, const struct sockaddr_in *address)
{
    *flow = (struct flow){
        .fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket"),
        .state = FLOW_CONNECTING,
        .peer_port = ntohs(address->sin_port),
    };
    if (connect(flow->fd, (const struct sockaddr *)address, sizeof *address) == 0)
        die("a non-blocking connect waited for its outcome");
    if (errno != EINPROGRESS)
        die("connect: %m");
}

void flow_adopt(struct flow *flow, int accepted_fd)
{
    *flow = (struct flow){.fd = accepted_fd, .peer_port = peer_port(accepted_fd)};
    become_open(flow);
}

static int take_socket_error(int fd)
{
    int error = 0;
    socklen_t size = sizeof error;

    must(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size), "SO_ERROR");
    return error;
}

static void learn_outcome(struct flow *flow)
{
    int error = take_socket_error(flow->fd);

    flow->outcomes++;
    if (error)
        become_failed(flow, error);
    else
        become_open(flow);
}

void flow_note_events(struct flow *flow, uint32_t events)
{
    if (flow->state == FLOW_CONNECTING)
        learn_outcome(flow);
    if (flow->state == FLOW_FAILED && take_socket_error(flow->fd))
        flow->outcomes++;
    flow->readable |= (events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0;
    flow->writable |= (events & (EPOLLOUT | EPOLLERR | EPOLLHUP)) != 0;
}

bool flow_send(struct flow *flow)
{
    uint64_t left = flow->send_until - flow->out.offset;
    size_t size = left < PATTERN_CHUNK ? left : PATTERN_CHUNK;

    if (flow->state == FLOW_FAILED || !flow->writable || size == 0)
        return false;
    ssize_t sent = send(flow->fd, pattern_peek(&flow->out, size), size, MSG_NOSIGNAL);
    if (sent >= 0)
        flow->out.offset += sent;
    else if (errno == EAGAIN)
        flow->writable = false;
    else
        become_failed(flow, errno);
    return sent >= 0;
}

static void note_arrival(struct flow *flow)
{
    uint64_t now = now_ms();

    if (flow->last_receive_ms && now - flow->last_receive_ms > flow->longest_pause_ms)
        flow->longest_pause_ms = now - flow->last_receive_ms;
    flow->last_receive_ms = now;
}

bool flow_receive(struct flow *flow)
{
    static char buffer[PATTERN_CHUNK];

    if (flow->state != FLOW_OPEN || !flow->readable)
        return false;
    ssize_t received = recv(flow->fd, buffer, sizeof buffer, 0);
    if (received > 0) {
        pattern_check(&flow->in, buffer, received);
        note_arrival(flow);
    } else if (received == 0) {
        flow->state = FLOW_ENDED;
    } else if (errno == EAGAIN) {
        flow->readable = false;
    } else {
        become_failed(flow, errno);
    }
    return received > 0;
}

void flow_finish(struct flow *flow)
{
    flow->send_until = flow->out.offset;
    if (flow->state != FLOW_FAILED)
        must(shutdown(flow->fd, SHUT_WR), "shutdown");
}

static const char *state_name(const struct flow *flow)
{
    static const char *const names[] = {
        [FLOW_CONNECTING] = "connecting", [FLOW_OPEN] = "open", [FLOW_ENDED] = "EOF"};

    return flow->state == FLOW_FAILED ? strerrorname_np(flow->error) : names[flow->state];
}

void flow_print(const struct flow *flow)
{
    struct shunt_info info;

    shunt_query(flow->fd, &info);
    printf("{\"state\":\"%s\",\"outcomes\":%u,\"peer_port\":%u,\"path\":\"%s\",\"reason\":\"%s\","
           "\"sent\":%" PRIu64 ",\"unsent\":%" PRIu64 ",\"blocked\":%s,\"received\":%" PRIu64 ","
           "\"sent_fast\":%" PRIu64 ",\"received_fast\":%" PRIu64 ",\"received_tcp\":%" PRIu64 ","
           "\"kernel_received\":%" PRIu64 ",\"longest_pause_ms\":%" PRIu64 "}",
           state_name(flow), flow->outcomes, flow->peer_port, path_of(flow->fd), info.reason,
           flow->out.offset, flow->send_until - flow->out.offset, flow->writable ? "false" : "true",
           flow->in.offset, info.sent_fast, info.received_fast, info.received_tcp,
           kernel_bytes_received(flow->fd), flow->longest_pause_ms);
}
