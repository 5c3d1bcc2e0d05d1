#include "tcp.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

struct tcp tcp[SIDES];

/* All that each side ever writes, replays included. */
static char wire[SIDES][32 * MIB];

void tcp_start(uint64_t unit)
{
    FOR_EACH_SIDE(side) {
        uint64_t most = unit << roll(6);

        tcp[side] = (struct tcp){.send_buffer = unit / 4 + 1 + roll(most),
                                 .receive_buffer = unit / 4 + 1 + roll(most)};
        trace(side, "TCP buffers: %" PRIu64 " to send, %" PRIu64 " to receive",
              tcp[side].send_buffer, tcp[side].receive_buffer);
    }
}

static long take_error(struct tcp *self)
{
    long error = -self->error;

    self->error = 0;
    return error;
}

uint64_t tcp_unread(enum side side)
{
    return tcp[side].disconnected ? 0 : tcp[side].arrived - tcp[side].read;
}

static uint64_t receive_room(enum side side)
{
    return tcp[side].receive_buffer - min_u64(tcp[side].receive_buffer, tcp_unread(side));
}

long tcp_send(enum side side, const char *data, size_t size)
{
    struct tcp *self = &tcp[side];

    if (self->error)
        return take_error(self);
    if (self->dead || self->fin_queued)
        return -EPIPE;
    size = min_u64(size, self->send_buffer - (self->written - tcp[other(side)].arrived));
    if (!size)
        return -EAGAIN;
    if (self->written + size > sizeof wire[side])
        fail(side, "endless writing on TCP");
    memcpy(wire[side] + self->written, data, size);
    self->departing = self->written += size;
    return (long)size;
}

/* As on Linux, a reset leaves the bytes that had arrived, and a FIN before it hides its error. */
long tcp_receive(enum side side, char *data, size_t size)
{
    struct tcp *self = &tcp[side];

    size = min_u64(size, tcp_unread(side));
    if (size) {
        if (data)
            memcpy(data, wire[other(side)] + self->read, size);
        self->read += size;
        return (long)size;
    }
    if (self->fin_arrived && !self->disconnected)
        return 0;
    if (self->error)
        return take_error(self);
    if (self->disconnected)
        return -ENOTCONN;
    return self->dead ? 0 : -EAGAIN;
}

void tcp_shutdown(enum side side)
{
    struct tcp *self = &tcp[side];

    if (!self->dead && !self->fin_queued)
        self->fin_queued = self->fin_departing = self->event = true;
}

static bool is_finished(enum side side)
{
    return tcp[side].dead || (tcp[side].fin_arrived && tcp[other(side)].fin_arrived);
}

/* What is on the wire already may still arrive. The rest is dropped. */
static void die(enum side side, int error)
{
    struct tcp *self = &tcp[side];
    uint64_t arrived = tcp[other(side)].arrived;

    self->departing =
        arrived + roll(1 + min_u64(self->written - arrived, receive_room(other(side))));
    self->fin_departing &= self->departing == self->written && one_in(2);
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
    trace(side, "kernel's socket is closed, %" PRIu64 " unread", tcp_unread(side));
    if (tcp_unread(side) || tcp[side].guarded)
        send_reset(side);
    else
        tcp_shutdown(side);
    tcp[side].closed = true;
}

void tcp_disconnect(enum side side)
{
    send_reset(side);
    tcp[side].dead = tcp[side].disconnected = true;
}

bool tcp_can_deliver(enum side side)
{
    const struct tcp *self = &tcp[side];
    const struct tcp *peer = &tcp[other(side)];

    if (self->silent || peer->silent || peer->dead)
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
    if (peer->arrived < self->departing && peer->closed) {
        trace(other(side), "TCP bytes reach a closed socket");
        send_reset(other(side));
    } else if (peer->arrived < self->departing) {
        peer->arrived +=
            some_of(min_u64(self->departing - peer->arrived, receive_room(other(side))));
        self->event = true;
        trace(other(side), "TCP bytes have arrived up to %" PRIu64, peer->arrived);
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

bool tcp_can_time_out(enum side side)
{
    return tcp[other(side)].silent && !tcp[side].dead;
}

void tcp_time_out(enum side side)
{
    trace(side, "TCP times out");
    die(side, ETIMEDOUT);
}
