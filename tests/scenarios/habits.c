/*
 * habits HABIT [LIBRARY]: talks to an echoing child through libc, takes up a habit that hides it
 * from Shunt or confines it, and talks on. It checks every byte, and prints what it finds.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <shunt.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../unhooked.h"
#include "support.h"

enum { EXCHANGES = 200, FLOOD = 8 << 20 };

static struct sockaddr_in address;
static int listener;
static int end;
static char next;

/* libc's own, which no preload stands in front of. */
static long (*unhooked_syscall)(long, ...);
#define RAW(name, ...) unhooked_syscall(SYS_##name, __VA_ARGS__)

static void echo(int fd)
{
    char bytes[4096];

    for (ssize_t size; (size = read(fd, bytes, sizeof bytes)) > 0;)
        if (bytes[0] != '\xff' && write(fd, bytes, (size_t)size) != size)
            _exit(1);
}

static void put(void)
{
    next = (char)((next + 1) % 100);
    must(write(end, &next, 1), "write");
}

static void expect(char byte)
{
    if (byte != next)
        die("got %d for %d", byte, next);
}

static void get(void)
{
    char byte = -1;

    must(read(end, &byte, 1), "read");
    expect(byte);
}

static void converse(void)
{
    for (int i = 0; i < EXCHANGES; i++) {
        put();
        get();
    }
}

static void show_path(void)
{
    struct shunt_info info;

    must(shunt_query(end, &info), "shunt_query");
    printf("%s\n", info.reason[0] ? info.reason : shunt_path_name(info.send_path));
    fflush(stdout);
}

/* Several seconds, in which a connection that was merely handed back would upgrade again. */
static void repeat(void (*exchange)(void))
{
    for (int i = 0; i < EXCHANGES; i++) {
        put();
        exchange();
        usleep(8000);
    }
}

static void wait_by_raw_poll(void)
{
    must(RAW(ppoll, &(struct pollfd){end, POLLIN, 0}, 1, NULL, NULL), "ppoll");
    get();
}

static int watch_by_raw_epoll(uint32_t events)
{
    int set = must(RAW(epoll_create1, 0), "epoll_create1");

    must(RAW(epoll_ctl, set, EPOLL_CTL_ADD, end, &(struct epoll_event){.events = events}), "add");
    return set;
}

static void await_raw_epoll(int set)
{
    must(RAW(epoll_pwait, set, &(struct epoll_event){0}, 1, -1, NULL), "epoll_pwait");
}

static void wait_by_raw_epoll(void)
{
    int set = watch_by_raw_epoll(EPOLLIN);

    await_raw_epoll(set);
    close(set);
    get();
}

static int hooked_set;

static void wait_for_set_by_raw_poll(void)
{
    must(RAW(ppoll, &(struct pollfd){hooked_set, POLLIN, 0}, 1, NULL, NULL), "ppoll");
    if (epoll_wait(hooked_set, &(struct epoll_event){0}, 1, 0) != 1)
        die("the set has no event");
    get();
}

static void read_raw(void)
{
    char byte = -1;

    must(RAW(read, end, &byte, 1), "read");
    expect(byte);
    put();
    get();
}

static void raw_poll(void)
{
    repeat(wait_by_raw_poll);
}

static void raw_epoll(void)
{
    repeat(wait_by_raw_epoll);
}

/* A loop that is built on a ring waits for a library's epoll set in this way. */
static void raw_poll_of_a_set(void)
{
    hooked_set = must(epoll_create1(0), "epoll_create1");
    must(epoll_ctl(hooked_set, EPOLL_CTL_ADD, end, &(struct epoll_event){.events = EPOLLIN}),
         "add");
    repeat(wait_for_set_by_raw_poll);
}

static void raw_read(void)
{
    repeat(read_raw);
}

static void raw_poll_after_idling(void)
{
    usleep(2300 * 1000);
    raw_poll();
}

static void raw_wait_for_room(void)
{
    static char bytes[FLOOD];
    int set = watch_by_raw_epoll(EPOLLOUT | EPOLLET);

    memset(bytes, 0xff, sizeof bytes);
    fcntl(end, F_SETFL, O_NONBLOCK);
    for (ssize_t done = 0, size; done<FLOOD; done += size> 0 ? size : 0)
        if ((size = write(end, bytes, FLOOD - (size_t)done)) < 0)
            await_raw_epoll(set);
}

static void *flood(void *unused)
{
    static char bytes[FLOOD];

    memset(bytes, next, sizeof bytes);
    must(write(end, bytes, sizeof bytes), "write");
    return unused;
}

/* The sender is asleep in Shunt, and gets no further until the echo is read. */
static void raw_poll_beside_a_sender(void)
{
    char bytes[4096];
    pthread_t sender;

    pthread_create(&sender, NULL, flood, NULL);
    for (int left = FLOOD; left; left -= must(read(end, bytes, sizeof bytes), "read"))
        must(RAW(ppoll, &(struct pollfd){end, POLLIN, 0}, 1, NULL, NULL), "ppoll");
    pthread_join(sender, NULL);
}

static void read_slowly(void)
{
    struct shunt_info info = {0};

    put();
    usleep(2600 * 1000);
    show_path();
    get();
    while (shunt_query(end, &info) == 0 && info.reason[0])
        converse();
}

/* It reads the moment that it has finished, which looks as if it had been waiting unseen. */
static void compute_between_reads(void)
{
    struct shunt_info info = {0};

    put();
    while (shunt_query(end, &info) == 0 && !info.reason[0])
        usleep(100);
    get();
    while (shunt_query(end, &info) == 0 && info.reason[0])
        converse();
}

static void use_library(void *library)
{
    ssize_t (*writer)(int, const void *, size_t) = dlsym(library, "plugin_write");

    for (int i = 0; i < EXCHANGES; i++) {
        must(writer(end, &next, 1), "plugin_write");
        get();
        converse();
    }
}

static const char *library_name;

static void deepbind(void)
{
    use_library(dlopen(library_name, RTLD_NOW | RTLD_DEEPBIND));
}

static void own_namespace(void)
{
    use_library(dlmopen(LM_ID_NEWLM, library_name, RTLD_NOW));
}

/* Only this program's own run path has it. */
static void plain_plugin(void)
{
    use_library(dlopen(library_name, RTLD_NOW) ?: (die("%s", dlerror()), NULL));
}

static void read_by_ring(struct io_uring *ring, int fd, char *byte)
{
    struct io_uring_cqe *completion = NULL;

    io_uring_prep_read(io_uring_get_sqe(ring), fd, byte, 1, 0);
    if (io_uring_submit(ring) != 1 || io_uring_wait_cqe(ring, &completion) || completion->res != 1)
        die("the ring has read nothing");
    io_uring_cqe_seen(ring, completion);
}

static void rings(void)
{
    struct io_uring ring;
    char byte = -1;

    errno = -io_uring_queue_init(4, &ring, 0);
    must(-errno, "io_uring_queue_init");
    read_by_ring(&ring, must(open("/proc/self/exe", O_RDONLY), "open"), &byte);
    converse();
    show_path();
    put();
    read_by_ring(&ring, end, &byte);
    expect(byte);
    converse();
}

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* It binds every thread, and then makes each kind of call that Shunt would add its own to. */
static void confine(long (*caller)(long, ...))
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(read),
        ALLOW(write),
        ALLOW(close),
        ALLOW(socket),
        ALLOW(connect),
        ALLOW(accept4),
        ALLOW(dup),
        ALLOW(ppoll),
        ALLOW(epoll_create1),
        ALLOW(epoll_ctl),
        ALLOW(clone),
        ALLOW(set_robust_list),
        ALLOW(wait4),
        ALLOW(shutdown),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    int status = 0;

    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
    must(caller(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){sizeof code / sizeof *code, code}),
         "seccomp");
    converse();

    int other = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(connect(other, (struct sockaddr *)&address, sizeof address), "connect");
    must(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, other, &(struct epoll_event){0}), "epoll_ctl");
    close(accept4(listener, NULL, NULL, 0));
    close(dup(other));
    must(ppoll(&(struct pollfd){end, POLLIN, 0}, 1, &(struct timespec){.tv_sec = 1}, NULL),
         "ppoll");
    if (must(fork(), "fork") == 0)
        exit(0);
    wait(&status);
    shutdown(end, SHUT_WR);
    exit(status != 0);
}

static void filter(void)
{
    confine(syscall);
}

static int filter_in_child(void *unused)
{
    filter();
    return unused != NULL;
}

static void filter_after_clone(void)
{
    static char stack[1 << 20];
    int status = 0;

    waitpid(must(clone(filter_in_child, stack + sizeof stack, SIGCHLD, NULL), "clone"), &status, 0);
    exit(status != 0);
}

static void unseen_filter(void)
{
    confine(unhooked_syscall);
}

static const struct {
    const char *name;
    void (*run)(void);
} habits[] = {
    {"raw-poll", raw_poll},
    {"raw-epoll", raw_epoll},
    {"raw-poll-of-a-set", raw_poll_of_a_set},
    {"raw-read", raw_read},
    {"raw-poll-after-idling", raw_poll_after_idling},
    {"raw-wait-for-room", raw_wait_for_room},
    {"read-slowly", read_slowly},
    {"compute", compute_between_reads},
    {"raw-poll-beside-a-sender", raw_poll_beside_a_sender},
    {"filter-after-clone", filter_after_clone},
    {"deepbind", deepbind},
    {"dlmopen", own_namespace},
    {"plugin", plain_plugin},
    {"rings", rings},
    {"filter", filter},
    {"unseen-filter", unseen_filter},
};

int main(int argc, char **argv)
{
    const char *host = getenv("HABITS_ADDRESS") ?: "127.0.0.1";
    size_t habit = 0;

    while (argc > 1 && habit < sizeof habits / sizeof *habits &&
           strcmp(argv[1], habits[habit].name) != 0)
        habit++;
    if (argc < 2 || habit == sizeof habits / sizeof *habits)
        die("usage: habits HABIT [LIBRARY]");
    library_name = argv[2];
    unhooked_syscall = unhooked("syscall");
    listener = listen_on_any_port(host, 0);
    address = parse_address(host, "0");
    address.sin_port = htons(local_port(listener));
    if (must(fork(), "fork") == 0) {
        echo(must(accept(listener, NULL, NULL), "accept"));
        return 0;
    }
    end = connect_to(&address);
    converse();
    show_path();
    habits[habit].run();
    show_path();
    return 0;
}
