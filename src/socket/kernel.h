/* The kernel's socket, as the stream and the upgrade need it. All under the socket's lock. */
#pragma once

#include "socket/socket.h"

extern const struct stream_host kernel_host;

/* The bytes that have been written to and read from a connection, by anybody. */
struct kernel_counts {
    uint64_t written;
    uint64_t read;
    bool established;
};

bool kernel_count(const struct socket *socket, struct kernel_counts *counts);
bool kernel_is_established(int fd);
bool kernel_is_tcp(int fd);
bool kernel_tuple(int fd, struct tuple *tuple);
uint64_t kernel_unread(int fd);
uint64_t kernel_unacknowledged(int fd);

/* Resets the connection for every process that holds it. */
void kernel_reset(int fd);

/* The options in `borrowed`. */
void kernel_guard(struct socket *socket, bool on);
void kernel_keep_alive(struct socket *socket, bool on);

/* SO_LINGER as the program set it. */
struct linger kernel_linger(const struct socket *socket);
