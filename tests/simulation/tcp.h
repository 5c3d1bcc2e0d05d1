/*
 * Linux's TCP, as two sockets see it: bounded buffers, delays, FIN and RST. Calls return what the
 * system call would, with a negative errno.
 */
#pragma once

#include "run.h"

struct tcp {
    uint64_t send_buffer;
    uint64_t receive_buffer;

    uint64_t written;
    uint64_t departing; /* how far the bytes will ever go: `written`, unless the socket is dead */
    uint64_t arrived;
    uint64_t read;

    bool fin_queued;
    bool fin_departing;
    bool fin_arrived;
    bool rst_departing;
    bool dead; /* reset, by either end */
    bool disconnected;
    bool closed;
    bool silent; /* its host has vanished */
    bool guarded;
    bool event; /* what edge-triggered epoll would report */
    int error;
};

extern struct tcp tcp[SIDES];

void tcp_start(uint64_t unit);

long tcp_send(enum side side, const char *data, size_t size);
/* NULL for `data` discards. */
long tcp_receive(enum side side, char *data, size_t size);
uint64_t tcp_unread(enum side side);
void tcp_shutdown(enum side side);
void tcp_close(enum side side);
/* connect to AF_UNSPEC. */
void tcp_disconnect(enum side side);

/* The network: carries some of what `side` has sent. */
bool tcp_can_deliver(enum side side);
void tcp_deliver(enum side side);

/* Keepalive finds out that the other host is silent. */
bool tcp_can_time_out(enum side side);
void tcp_time_out(enum side side);
