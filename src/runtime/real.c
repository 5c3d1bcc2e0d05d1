#include "runtime/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/address.h"
#include "util/clock.h"

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#define SPAWN_VERSION "GLIBC_2.15"
#define LISTIO_VERSION "GLIBC_2.4"
#else
#define FIRST_VERSION "GLIBC_2.17"
#define SPAWN_VERSION "GLIBC_2.17"
#define LISTIO_VERSION "GLIBC_2.17"
#endif

/* The linker defines these around the section. */
extern struct real_function __start_shunt_real[] __attribute__((visibility("hidden")));
extern struct real_function __stop_shunt_real[] __attribute__((visibility("hidden")));

static long not_in_libc(void)
{
    errno = ENOSYS;
    return -1;
}

/* A kernel may have this call before its glibc does, and programs then make it through syscall. */
static int raw_epoll_pwait2(int set, void *events, int room, const void *timeout, const void *mask)
{
    return (int)REAL(syscall)(SYS_epoll_pwait2, set, events, room, timeout, mask, _NSIG / 8);
}

bool real_exists(const void *function)
{
    return function != not_in_libc;
}

/* Before glibc 2.36, RTLD_NEXT gives a function's oldest version, and these have changed. */
static const char *version_of(const char *name)
{
    if (strcmp(name, "posix_spawn") == 0 || strcmp(name, "posix_spawnp") == 0)
        return SPAWN_VERSION;
    return strncmp(name, "lio_listio", strlen("lio_listio")) == 0 ? LISTIO_VERSION : NULL;
}

/* A sanitizer calls dlsym before it can run instrumented code. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

static UNSANITIZED dlsym_function *libcs_dlsym(void)
{
    static dlsym_function *_Atomic known;

    if (!load_relaxed(&known))
        store_relaxed(&known, (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION));
    return load_relaxed(&known);
}

UNSANITIZED dlsym_function *real_dlsym(void)
{
    static dlsym_function *_Atomic known;

    if (!load_relaxed(&known))
        store_relaxed(&known, (dlsym_function *)libcs_dlsym()(RTLD_NEXT, "dlsym"));
    return load_relaxed(&known);
}

static void *find_next(const char *name)
{
    const char *version = version_of(name);
    void *address = libcs_dlsym()(RTLD_NEXT, name);
    void *current = version ? dlvsym(RTLD_NEXT, name, version) : NULL;
    Dl_info first;
    Dl_info libc;

    /* Another preload's function has no version, and comes first. */
    return current && current != address && dladdr(address, &first) && dladdr(current, &libc) &&
                   first.dli_fbase == libc.dli_fbase
               ? current
               : address;
}

void *real_bind(struct real_function *function)
{
    int saved = errno;
    void *address = find_next(function->name);

    if (!address) {
        dlerror(); /* the program must not find it */
        address = strcmp(function->name, "epoll_pwait2") == 0 ? (void *)raw_epoll_pwait2
                                                              : (void *)not_in_libc;
    }
    errno = saved;
    store_relaxed(&function->address, address);
    return address;
}

void *real_in_libc(const char *name)
{
    void *libc = REAL(dlopen)(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

    return libc ? libcs_dlsym()(libc, name) : NULL;
}

/* Before glibc 2.34, libpthread comes first with its own copy of each call that may block. */
bool real_is_libcs(const char *name, const void *address)
{
    Dl_info place;

    return address == real_in_libc(name) ||
           (dladdr(address, &place) && strstr(place.dli_fname, "/" LIBPTHREAD_SO));
}

bool real_is_hooked(const char *name, const void *address)
{
    for (const struct real_function *function = __start_shunt_real; function < __stop_shunt_real;
         function++) {
        const void *next = load_relaxed(&function->address);

        if (next == address)
            return true;
        if (strcmp(function->name, name) == 0)
            return real_is_libcs(name, next) && real_is_libcs(name, address);
    }
    return false;
}

void real_bind_clock(void)
{
    clock_source = real_in_libc("clock_gettime") ?: (void *)clock_source;
}

void real_bind_all(void)
{
    for (struct real_function *function = __start_shunt_real; function < __stop_shunt_real;
         function++)
        real_bind(function);
}

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
    int saved = errno;
    long result = REAL(syscall)(number, a, b, c, d, e, f);

    if (result == -1) {
        result = -errno;
        errno = saved;
    }
    return result;
}

/* The time is relative, since a preload that shifts the clocks may shift an absolute one. */
long sys_futex_wait(const void *word, int flags, uint32_t value, uint64_t deadline)
{
    struct timespec time = to_timespec(min_u64(time_until(deadline), UINT32_MAX * SECONDS));

    return sys(SYS_futex, word, FUTEX_WAIT | flags, value, deadline == FOREVER ? NULL : &time);
}

int sys_get_option(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    long result = sys(SYS_getsockopt, fd, level, name, &value, &size);

    return result < 0 ? (int)result : value;
}

int sys_set_option(int fd, int level, int name, int value)
{
    return (int)sys(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

bool sys_get_endpoint(long call, int fd, struct endpoint *endpoint)
{
    union socket_address address;
    socklen_t size = sizeof address;

    return sys(call, fd, &address, &size) == 0 && endpoint_from_sockaddr(endpoint, &address.any);
}

unsigned sys_poll_now(int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN | POLLPRI | POLLOUT | POLLRDHUP};
    struct timespec no_time = {0};

    while (sys(SYS_ppoll, &entry, 1, &no_time) == -EINTR)
        continue;
    return (unsigned short)entry.revents;
}

void *sys_map(size_t size, int flags, int fd, uint64_t offset)
{
    int saved = errno;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);

    errno = saved;
    return memory == MAP_FAILED ? NULL : memory;
}

bool sys_file_size_allowed(uint64_t size)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

bool sys_random(void *buffer, size_t size)
{
    return sys(SYS_getrandom, buffer, size, 0) == (long)size;
}
