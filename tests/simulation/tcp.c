/* Linux's TCP, as two sockets see it: bounded buffers, delays, FIN and RST. */
#include <errno.h>
#include <string.h>

#include "world.h"

static struct tcp *const tcp = world.tcp;

static long take_error(struct tcp *self)
{
    long error = -self->error;

    self->error = 0;
    return error;
}

unsigned tcp_unread(enum side side)
{
    return tcp[side].disconnected ? tcp[side].refilled : tcp[side].arrived - tcp[side].read;
}

static unsigned receive_room(enum side side)
{
    return tcp[side].receive_buffer - min_u64(tcp[side].receive_buffer, tcp_unread(side));
}

static unsigned send_room(enum side side)
{
    unsigned unacknowledged = tcp[side].written - tcp[other(side)].arrived;

    return tcp[side].send_buffer - min_u64(tcp[side].send_buffer, unacknowledged);
}

unsigned tcp_poll(enum side side)
{
    const struct tcp *self = &tcp[side];
    bool read_ended = self->dead || self->fin_arrived || self->shut_read;
    bool write_ended = self->dead || self->fin_queued;

    return (read_ended ? POLLIN | POLLRDHUP : 0) | (tcp_unread(side) ? POLLIN : 0) |
           (write_ended || send_room(side) ? POLLOUT : 0) |
           (read_ended && write_ended ? POLLHUP : 0) | (self->error ? POLLERR : 0);
}

unsigned tcp_open_directions(enum side side)
{
    if (tcp[side].dead || tcp[side].closed)
        return 0;
    return (tcp[side].fin_queued ? 0 : SENDING) | (tcp[side].fin_arrived ? 0 : RECEIVING);
}

long tcp_send(enum side side, unsigned first_byte, uint64_t size)
{
    struct tcp *self = &tcp[side];

    if (self->error)
        return take_error(self);
    if (self->dead || self->fin_queued)
        return -EPIPE;
    size = min_u64(size, send_room(side));
    if (self->written + size > WIRE_MAX)
        fail(side, "endless writing on TCP");
    for (unsigned i = 0; i < size; i++)
        self->wire[self->written++] = min_u64(first_byte + i, GARBAGE);
    self->departing = self->written;
    return size ? (long)size : -EAGAIN;
}

/* As on Linux, a reset leaves the bytes that had arrived, and a FIN before it hides its error. */
long tcp_receive(enum side side, uint8_t *bytes, uint64_t size)
{
    struct tcp *self = &tcp[side];
    uint8_t *wire = tcp[other(side)].wire + self->read;

    size = min_u64(size, tcp_unread(side));
    if (size && self->disconnected) {
        if (bytes)
            memcpy(bytes, self->refill, size);
        self->refilled -= size;
        memmove(self->refill, self->refill + size, sizeof self->refill - size);
        return (long)size;
    }
    if (size) {
        if (bytes)
            memcpy(bytes, wire, size);
        memset(wire, 0, size); /* so that worlds which differ only in their past are equal */
        self->read += size;
        return (long)size;
    }
    if (self->fin_arrived && !self->disconnected)
        return 0;
    if (self->error)
        return take_error(self);
    return self->dead || self->shut_read ? 0 : -EAGAIN;
}

void tcp_shutdown(enum side side, unsigned directions)
{
    struct tcp *self = &tcp[side];

    self->shut_read |= directions & RECEIVING;
    self->event = true;
    if (directions & SENDING && !self->dead && !self->fin_queued)
        self->fin_queued = self->fin_departing = true;
}

static bool is_finished(enum side side)
{
    return tcp[side].dead || (tcp[side].fin_arrived && tcp[other(side)].fin_arrived);
}

/* What is on the wire already may still arrive. The rest is dropped. */
static void die(enum side side, int error)
{
    struct tcp *self = &tcp[side];
    unsigned arrived = tcp[other(side)].arrived;

    self->departing =
        arrived + choose(1 + min_u64(self->written - arrived, receive_room(other(side))));
    self->fin_departing = self->fin_departing && self->departing == self->written && choose(2);
    self->dead = self->event = true;
    self->error = error;
}

static void send_reset(enum side side)
{
    if (is_finished(side))
        return;
    trace(side, "kernel sends RST");
    die(side, ECONNRESET);
    tcp[side].rst_departing = true;
}

void tcp_close(enum side side)
{
    trace(side, "kernel's socket is closed, %u unread", tcp_unread(side));
    if (tcp_unread(side) || tcp[side].resets_on_close)
        send_reset(side);
    else
        tcp_shutdown(side, SENDING);
    tcp[side].closed = true;
}

void tcp_reset(enum side side)
{
    send_reset(side);
    tcp[side].dead = tcp[side].disconnected = true;
    tcp[side].error = ECONNRESET;
    tcp[side].refilled = 0;
}

void tcp_refill(enum side side, const uint8_t *bytes, unsigned size, bool ends_in_reset)
{
    tcp_reset(side);
    memcpy(tcp[side].refill, bytes, size);
    tcp[side].refilled = size;
    tcp[side].error = ends_in_reset ? ECONNRESET : 0;
}

bool tcp_can_deliver(enum side side)
{
    const struct tcp *self = &tcp[side];
    const struct tcp *peer = &tcp[other(side)];

    if (self->silent || peer->silent || peer->dead || world.outage)
        return false;
    if (peer->arrived < self->departing)
        return receive_room(other(side)) > 0;
    return self->fin_departing || self->rst_departing;
}

void tcp_deliver(enum side side)
{
    struct tcp *self = &tcp[side];
    struct tcp *peer = &tcp[other(side)];

    peer->event = true;
    if (peer->arrived < self->departing &&
        (peer->closed || (peer->shut_read && peer->fin_queued))) {
        trace(other(side), "TCP bytes reach a socket that takes none");
        send_reset(other(side));
    } else if (peer->arrived < self->departing) {
        peer->arrived +=
            some_of(min_u64(self->departing - peer->arrived, receive_room(other(side))));
        self->event = true;
        trace(other(side), "TCP bytes have arrived up to %u", peer->arrived);
    } else if (self->fin_departing) {
        self->fin_departing = false;
        peer->fin_arrived = true;
        trace(other(side), "FIN arrives");
    } else {
        self->rst_departing = false;
        trace(other(side), "RST arrives");
        if (!is_finished(other(side)))
            die(other(side), peer->fin_arrived && !peer->fin_queued ? EPIPE : ECONNRESET);
    }
}

/* Keepalive or retransmission finds the other host silent, or its socket gone after an outage. */
bool tcp_can_time_out(enum side side)
{
    const struct tcp *peer = &tcp[other(side)];

    return !is_finished(side) &&
           (peer->silent || (world.outage ? world.may_time_out : peer->unanswered));
}

void tcp_time_out(enum side side)
{
    excuse(side, "TCP gives up");
    tcp[side].unanswered = true;
    die(side, world.outage || tcp[other(side)].silent ? ETIMEDOUT : ECONNRESET);
    trace(side, "TCP gives up: %s", result_text(-tcp[side].error));
}
