/* What glibc 2.28 and Linux 4.18 do not declare. The numbers are the same on x86-64 and aarch64. */
#pragma once

#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#define SYS_io_uring_enter 426
#define SYS_io_uring_register 427
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif

#ifndef SO_TIMESTAMP_NEW
#define SO_TIMESTAMP_NEW 63
#define SO_TIMESTAMPNS_NEW 64
#define SO_TIMESTAMPING_NEW 65
#endif
#ifndef SO_RCVTIMEO_NEW
#define SO_RCVTIMEO_NEW 66
#define SO_SNDTIMEO_NEW 67
#endif
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif
#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

/* Both of the headers for TCP spell these as they are spelt here. */
#define TCP_ZEROCOPY_RECEIVE 35
#define TCP_INQ 36
#define TCP_CM_INQ TCP_INQ
#define TCP_AO_ADD_KEY 38

/* A program on a newer system calls these, so Shunt stands in front of them wherever it is built.
 */
#if !__GLIBC_PREREQ(2, 34)
pid_t _Fork(void);
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);
int execveat(int folder, const char *path, char *const arguments[], char *const environment[],
             int flags);
#endif
#if !__GLIBC_PREREQ(2, 35)
struct epoll_event;
int epoll_pwait2(int set, struct epoll_event *events, int size, const struct timespec *timeout,
                 const sigset_t *signals);
#endif

#if __GLIBC_PREREQ(2, 32)
#define error_text strerrordesc_np
#else
const char *strerrordesc_np(int error) __attribute__((weak));

/* strerror may take the locale's lock. */
static inline const char *error_text(int error)
{
    return strerrordesc_np ? strerrordesc_np(error) : strerror(error);
}
#endif
