/* The kernel's socket, as the state machine needs it. All under the socket's lock. */
#pragma once

#include "connection/step.h"
#include "socket/socket.h"

/* The bytes that anybody has moved in one direction. False if that direction has ended. */
bool kernel_count(const struct socket *socket, enum direction direction, uint64_t *count);

bool kernel_has_moved_bytes(const struct socket *socket); /* sent or read, by anybody */
/* A limit of the program's own stays. The second says whether the limit is Shunt's. */
void kernel_limit_unsent(int fd, bool on);
bool kernel_limits_unsent(int fd);

enum tcp_phase kernel_phase(int fd);
bool kernel_is_tcp(int fd);
bool kernel_is_connection(int fd); /* TCP, and not listening */
bool kernel_tuple(int fd, struct tuple *tuple);
uint64_t kernel_unread(int fd);
uint64_t kernel_unacknowledged(int fd);

bool kernel_sending_counts(int fd, struct sending_counts *counts);

/* The shortest that the connection has seen, in nanoseconds; or 0. */
uint64_t kernel_round_trip(int fd);

/* Whether it has ended with a probe or a retransmission unanswered. That leaves its error there. */
bool kernel_has_timed_out(int fd);

/* Sends what Nagle's rule or a cork holds back. */
void kernel_push(int fd);

/* The argument of shutdown for a set of directions. */
INLINE int kernel_how(uint64_t directions)
{
    return directions == BOTH_DIRECTIONS ? SHUT_RDWR : directions == SENDING ? SHUT_WR : SHUT_RD;
}

/* Lets the receive buffer hold `size` bytes, unless the program has fixed its size. */
void kernel_make_room(int fd, uint64_t size);

/* Both reset the connection for every process that holds it. After the first it can be reused. */
void kernel_disconnect(int fd);
void kernel_reset(int fd);

/* Wakes whoever watches the socket for EPOLLOUT, if it is writable. */
void kernel_raise_edge(int fd);

/* Overrides SO_LINGER, so that closing resets. */
void kernel_set_reset_on_close(struct socket *socket, bool on);

/* SO_LINGER as the program set it. */
struct linger kernel_linger(const struct socket *socket);
