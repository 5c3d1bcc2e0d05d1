/*
 * io_uring reaches the kernel's socket with no call of libc's. Most rings never touch one, so each
 * socket is judged by itself. A ring that is driven through syscall() shows which sockets it is
 * about to use. liburing makes its own system calls, so its I/O is found as any unseen I/O is.
 */
#pragma once

#include <stdbool.h>

/* The calling thread has made an epoll set, or has used one. */
void ring_note_epoll(bool is_new);

/* io_uring_setup. Returns the ring or a negative errno. */
long ring_set_up(unsigned entries, void *parameters);

/* Before io_uring_enter with requests: hands back the sockets that they name. */
void ring_submit(int fd);

/* Before `fd` is closed, or its queue is moved. */
void ring_forget(int fd);
