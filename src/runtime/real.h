/*
 * The libc functions that Shunt stands in front of. All are bound at load, because a signal handler
 * must not enter the loader. A hook that runs before the constructor binds what it needs.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>

#include "runtime/call.h"
#include "util/newer.h"

struct endpoint;

struct real_function {
    void *_Atomic address;
    const char *name;
};

void *real_bind(struct real_function *function);
void real_bind_all(void);
void real_bind_clock(void);

/* It cannot be bound as the others are, since binding needs it. */
typedef void *dlsym_function(void *library, const char *name);
dlsym_function *real_dlsym(void);

/* libc's own function, whatever stands in front of it. */
void *real_in_libc(const char *name);
bool real_is_libcs(const char *name, const void *address);

/* Whether Shunt stands in front of the function at this address. */
bool real_is_hooked(const char *name, const void *address);

/* One that this libc lacks fails with ENOSYS. */
bool real_exists(const void *function);

/* REAL(read)(fd, buffer, size) calls libc's read. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static struct real_function real_ __attribute__((section("shunt_real"))) = {NULL, #name};  \
        void *address_ = load_relaxed(&real_.address);                                             \
        (__typeof__(&(name)))(likely(address_) ? address_ : real_bind(&real_));                    \
    })

/*
 * LIBC(read, fd, buffer, size) is the program's own call, but it returns a negative errno. It is
 * INTERRUPTIBLE.
 */
#define LIBC(name, ...)                                                                            \
    ({                                                                                             \
        int errno_ = errno;                                                                        \
        long returned_ = INTERRUPTIBLE(REAL(name)(__VA_ARGS__));                                   \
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

long sys_futex_wait(const void *word, int flags, uint32_t value, uint64_t deadline);

/* An integer socket option, or a negative errno. */
int sys_get_option(int fd, int level, int name);
int sys_set_option(int fd, int level, int name, int value);

/* `call` is SYS_getsockname or SYS_getpeername. */
bool sys_get_endpoint(long call, int fd, struct endpoint *endpoint);

/* What poll reports for `fd` right now. */
unsigned sys_poll_now(int fd);

/* These make an eventfd readable, and unreadable again. */
INLINE void sys_eventfd_signal(int fd)
{
    sys(SYS_write, fd, &(uint64_t){1}, sizeof(uint64_t));
}

INLINE void sys_eventfd_clear(int fd)
{
    sys(SYS_read, fd, &(uint64_t){0}, sizeof(uint64_t));
}

/* mmap, returning NULL on failure. */
void *sys_map(size_t size, int flags, int fd, uint64_t offset);

/* Whether a file may grow to `size` without raising SIGXFSZ. */
bool sys_file_size_allowed(uint64_t size);

bool sys_random(void *buffer, size_t size);
