/*
 * io_uring reaches the kernel's socket with no call of libc's. Most rings never touch one, so each
 * socket is judged by itself. A ring shows which sockets it is about to use, if it is driven
 * through syscall() or the program's own liburing. Any other's I/O is found as unseen I/O is.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The kernel's format, unless the ring was set up with one of these flags. */
enum { SETUP_WIDE_REQUESTS = 1 << 10 | 1 << 19 };
struct ring_request {
    uint8_t operation, flags;
    uint16_t priority;
    int32_t fd;
    uint8_t rest[56];
};

/* Before a request is submitted: hands back the sockets that it may use. */
void ring_judge(const struct ring_request *request);

/* The calling thread has made an epoll set, or has used one. */
void ring_note_epoll(bool is_new);

/* io_uring_setup. Returns the ring or a negative errno. */
long ring_set_up(unsigned entries, void *parameters);

/* Before io_uring_enter with requests: judges each. */
void ring_submit(int fd);

/* Before `fd` is closed, or its queue is moved. */
void ring_forget(int fd);
