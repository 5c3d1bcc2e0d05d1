#include "library/session.h"
#include "../../unhooked.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static char folder[80];
static struct arena *_Atomic arena;
static long (*libc_syscall)(long number, ...);

/* On a page that reads as zero after any kind of fork. */
static _Atomic uint64_t *identity;

/* The loader remembers the folder even if the program has cleared its environment. */
__attribute__((constructor)) static void prepare(void)
{
    Dl_info library;

    libc_syscall = unhooked("syscall");
    identity =
        mmap(NULL, sizeof *identity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (identity == MAP_FAILED || madvise((void *)identity, sizeof *identity, MADV_WIPEONFORK) ||
        !dladdr(folder, &library))
        abort();
    snprintf(folder, sizeof folder, "%.*s",
             (int)(strrchr(library.dli_fname, '/') - library.dli_fname), library.dli_fname);
}

const char *model_folder(void)
{
    return folder;
}

void model_violation(const char *format, ...)
{
    char text[256];
    char path[PATH_MAX];
    va_list values;

    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    snprintf(path, sizeof path, "%s/" VIOLATIONS_NAME, folder);
    dprintf(open(path, O_WRONLY | O_APPEND | O_CLOEXEC), "process %d: %s\n", getpid(), text);
    dprintf(STDERR_FILENO, "device model: %s\n", text);
    abort();
}

void session_check(const struct session *session, const char *call)
{
    if (session->identity != *identity)
        model_violation("%s: use after fork", call);
}

void model_await_acknowledgements(const _Atomic int *unacknowledged, const char *call)
{
    for (int waited_ms = 0; *unacknowledged; waited_ms++) {
        if (waited_ms == 1000)
            model_violation("%s: an event is unacknowledged", call);
        usleep(1000);
    }
}

/* A process id would not do: it survives exec, and is used again. */
static uint64_t own_identity(void)
{
    struct timespec now;
    uint64_t none = 0;

    clock_gettime(CLOCK_MONOTONIC, &now);
    atomic_compare_exchange_strong(identity, &none,
                                   (uint64_t)getpid() << 40 ^ now.tv_sec << 30 ^ now.tv_nsec);
    return *identity;
}

static int attach(int segment)
{
    struct arena *none = NULL;
    void *memory = arena ? NULL : shmat(segment, NULL, 0);

    if ((intptr_t)memory == -1)
        return errno;
    if (memory && atomic_compare_exchange_strong(&arena, &none, memory))
        madvise(memory, ARENA_SIZE, MADV_DONTDUMP);
    else if (memory)
        shmdt(memory);
    return 0;
}

static int connect_by_name(int *fd)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    snprintf(name.sun_path, sizeof name.sun_path, "%s/" SOCKET_NAME, folder);
    *fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*fd < 0)
        return errno;
    return TEMP_FAILURE_RETRY(connect(*fd, (struct sockaddr *)&name, sizeof name)) ? ENODEV : 0;
}

/* An open device gives further descriptors without the file system, so also after chroot. */
static int connect_through(const struct session *parent, int *fd)
{
    struct passed_descriptor passed = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, -1};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &passed,
                             .msg_controllen = sizeof passed};
    int ends[2] = {-1, -1};

    *fd = -1;
    if (syscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    *fd = ends[0];
    passed.fd = ends[1];
    long sent = TEMP_FAILURE_RETRY(libc_syscall(SYS_sendmsg, *parent->fd, &message, MSG_NOSIGNAL));
    close(ends[1]);
    return sent == 1 ? 0 : EIO;
}

static int greet(int fd, struct command *hello)
{
    if (send(fd, hello, sizeof *hello, MSG_NOSIGNAL) != sizeof *hello ||
        TEMP_FAILURE_RETRY(read(fd, hello, sizeof *hello)) != sizeof *hello)
        return ENODEV;
    return attach(hello->hello.segment);
}

int session_open(struct session *session, int *fd, const struct session *parent)
{
    struct command hello = {.operation = DO_HELLO, .hello.identity = own_identity()};
    int error = parent ? connect_through(parent, fd) : connect_by_name(fd);

    error = error ? error : greet(*fd, &hello);
    if (error) {
        close(*fd);
        return error;
    }
    prctl(PR_SET_PTRACER, hello.hello.fabric); /* under Yama, lets it open /proc/PID/mem */
    *session =
        (struct session){fd, hello.handle, *identity, arena, .lock = PTHREAD_MUTEX_INITIALIZER};
    session->counters = session_memory(session, hello.hello.counters);
    session->mailbox = session_memory(session, hello.memory);
    return 0;
}

/* Like a doorbell or an ioctl, this is no point of cancellation, and no preload sees it. */
static bool send_message(const struct session *session, const void *data, size_t size, int flags)
{
    int saved = errno;
    long sent = TEMP_FAILURE_RETRY(
        libc_syscall(SYS_sendto, *session->fd, data, size, MSG_NOSIGNAL | flags, NULL, 0L));

    errno = saved;
    return sent == (long)size;
}

void session_ring(const struct session *session, uint32_t doorbell)
{
    uint64_t bit = UINT64_C(1) << doorbell % 64;
    uint32_t word = doorbell / 64;

    /* Pairs with the fabric, which says that it is asleep and then looks at the doorbells. */
    if (atomic_fetch_or(&session->arena->doorbells[word], bit) & bit)
        return;
    session->arena->rung_words[word / 64] |= UINT64_C(1) << word % 64;
    if (session->arena->asleep)
        send_message(session, "", 1, MSG_DONTWAIT);
}

static bool await_answer(const struct session *session)
{
    _Atomic uint32_t *answered = &session->mailbox->answered;

    while (!*answered)
        if (libc_syscall(SYS_futex, answered, FUTEX_WAIT, 0, &(struct timespec){.tv_sec = 1}) !=
                0 &&
            errno == ETIMEDOUT && !send_message(session, "", 1, 0))
            return false;
    return true;
}

int session_call(struct session *session, struct command *command)
{
    session_check(session, "a command");
    pthread_mutex_lock(&session->lock);
    session->mailbox->answered = 0;
    if (send_message(session, command, sizeof *command, 0) && await_answer(session))
        *command = session->mailbox->answer;
    else
        command->error = EIO;
    pthread_mutex_unlock(&session->lock);
    return command->error;
}

static uint64_t pin_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {0};

    libc_syscall(SYS_capget, &header, sets);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) ? UINT64_MAX : limit.rlim_cur;
}

void model_sleep(uint32_t us)
{
    struct timespec left = {us / 1000000, us % 1000000 * 1000L};

    while (libc_syscall(SYS_nanosleep, &left, &left) != 0 && errno == EINTR)
        continue;
}

int session_control(struct session *session, struct command *command, uint32_t usual_us)
{
    uint32_t us = session->arena->control_us ? session->arena->control_us : usual_us;

    prctl(PR_GET_NAME, command->thread);
    command->pin_limit = pin_limit();
    model_sleep(us);
    return session_call(session, command);
}
