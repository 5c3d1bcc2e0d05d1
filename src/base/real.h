/*
 * The libc functions that Shunt stands in front of. Each is bound at its first use, because hooks
 * can run before the constructor.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/compiler.h"

void *real_bind(void *_Atomic *slot, const char *name);

/* REAL(read)(fd, buffer, size) calls libc's read. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic slot_;                                                                \
        void *function_ = load_relaxed(&slot_);                                                    \
        (__typeof__(&(name)))(likely(function_) ? function_ : real_bind(&slot_, #name));           \
    })

/* LIBC(read, fd, buffer, size) is the program's own call, but it returns a negative errno. */
#define LIBC(name, ...)                                                                            \
    ({                                                                                             \
        int errno_ = errno;                                                                        \
        long returned_ = REAL(name)(__VA_ARGS__);                                                  \
        if (returned_ < 0) {                                                                       \
            returned_ = -errno;                                                                    \
            errno = errno_;                                                                        \
        }                                                                                          \
        returned_;                                                                                 \
    })

/* In place of a result: Shunt has no part in this call, so give it to libc as it came. */
#define NOT_OURS LONG_MIN

/*
 * Shunt's own system calls: sys(SYS_read, fd, buffer, size). They return a negative errno, leave
 * `errno` alone and are no cancellation points, so they are safe under a lock.
 */
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                                  \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

long sys_call(long number, long a, long b, long c, long d, long e, long f);

/* An integer socket option, or a negative errno. */
int sys_get_option(int fd, int level, int name);
int sys_set_option(int fd, int level, int name, int value);

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* since Linux 6.16 */
#endif

/*
 * A Unix socket that strangers can reach. It refuses their descriptors where the kernel can, since
 * dropping one may block for as long as its SO_LINGER says.
 */
long sys_unix_socket(int type);

/* What poll reports for `fd` right now. */
unsigned sys_poll_now(int fd);

/* mmap, returning NULL on failure. */
void *sys_map(size_t size, int flags, int fd, uint64_t offset);

/* Whether a file may grow to `size` without raising SIGXFSZ. */
bool sys_file_size_allowed(uint64_t size);

bool sys_random(void *buffer, size_t size);
