#include "transport/rsocket/redirect.h"

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "memory/containers.h"
#include "runtime/imports.h"
#include "runtime/real.h"
#include "transport/rdma/rdma_core.h"
#include "util/clock.h"

#define SYMBOL(name) LIBRARY_SYMBOL(rsockets, name)

/* A sleeping poll cannot follow a descriptor that moves, so it starts afresh this often. */
enum { POLL_MILLISECONDS = 250 };

enum { YIELDS_BEFORE_NAP = 64 };

struct mapping {
    struct own_fd own;
    int number; /* what librdmacm calls it: its first number, which no other mapping has */
    struct mapping *next;
};

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

struct rsocket_api rsockets;

static THREAD_LOCAL bool redirected;
static PER_PROCESS struct lock lock;
static PER_PROCESS struct mapping *mappings;

static struct mapping *find(int number)
{
    struct mapping *mapping = NULL;

    LL_SEARCH_SCALAR(mappings, mapping, number, number);
    return mapping;
}

int redirect_translate(int number)
{
    lock_take(&lock);
    const struct mapping *mapping = find(number);
    int fd = mapping ? own_fd(&mapping->own) : number;
    lock_release(&lock);
    return fd;
}

/* librdmacm still knows a moved descriptor by its old number, so a new one must not get that. */
static int take_fresh_number(struct own_fd *own, int fd)
{
    int error = own_duplicate(own, fd);

    if (error || !find(own_fd(own)))
        return error;

    struct own_fd taken = {0};
    own_transfer(&taken, own);
    error = take_fresh_number(own, fd);
    own_close(&taken);
    return error;
}

int redirect_take(int fd)
{
    if (fd < 0)
        return fd;

    struct mapping *mapping = heap_new(struct mapping);
    lock_take(&lock);
    int result = mapping ? take_fresh_number(&mapping->own, fd) : -ENOMEM;
    if (result == 0) {
        result = mapping->number = own_fd(&mapping->own);
        LL_PREPEND(mappings, mapping);
    }
    lock_release(&lock);
    own_close_number(fd);
    if (result >= 0)
        return result;
    heap_delete(mapping);
    errno = -result;
    return -1;
}

void redirect_release(int number)
{
    lock_take(&lock);
    struct mapping *mapping = find(number);
    if (mapping)
        LL_DELETE(mappings, mapping);
    lock_release(&lock);
    if (mapping)
        own_close(&mapping->own);
    else if (number >= 0)
        sys(SYS_close, number);
    heap_delete(mapping);
}

static int actual(int number)
{
    return redirected ? redirect_translate(number) : number;
}

static int redirect_open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    return redirected ? redirect_adopt(open(path, flags | O_CLOEXEC, mode))
                      : open(path, flags, mode);
}

static int redirect_eventfd(unsigned count, int flags)
{
    return redirected ? redirect_adopt(eventfd(count, flags | EFD_CLOEXEC)) : eventfd(count, flags);
}

static int redirect_close(int number)
{
    if (!redirected)
        return close(number);
    redirect_release(number);
    return 0;
}

static int adopt_socketpair(int domain, int type, int protocol, int pair[2])
{
    int made[2];

    if (socketpair(domain, type | SOCK_CLOEXEC, protocol, made) != 0)
        return -1;
    made[0] = redirect_take(made[0]);
    made[1] = redirect_take(made[1]);
    if (made[0] < 0 || made[1] < 0) {
        redirect_release(made[0]);
        redirect_release(made[1]);
        return -1;
    }
    pair[0] = made[0];
    pair[1] = made[1];
    return 0;
}

static int redirect_socketpair(int domain, int type, int protocol, int pair[2])
{
    return redirected ? IN_GATE(adopt_socketpair(domain, type, protocol, pair))
                      : socketpair(domain, type, protocol, pair);
}

static ssize_t redirect_read(int number, void *buffer, size_t size)
{
    return read(actual(number), buffer, size);
}

static ssize_t redirect_write(int number, const void *buffer, size_t size)
{
    return write(actual(number), buffer, size);
}

static int redirect_fcntl(int number, int command, ...)
{
    va_list arguments;

    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    return fcntl(actual(number), command, argument);
}

static int poll_translated(struct pollfd *entries, struct pollfd *translated, nfds_t count,
                           int timeout)
{
    for (nfds_t i = 0; i < count; i++)
        translated[i] = (struct pollfd){redirect_translate(entries[i].fd), entries[i].events, 0};

    int ready = poll(translated, count, timeout);
    for (nfds_t i = 0; i < count; i++) {
        /* If it has moved meanwhile, the answer may be about another file. */
        if (translated[i].revents && translated[i].fd != redirect_translate(entries[i].fd)) {
            translated[i].revents = 0;
            ready--;
        }
        entries[i].revents = translated[i].revents;
    }
    return ready;
}

/* librdmacm calls poll in loops, so an early return does no harm. */
static int redirect_poll(struct pollfd *entries, nfds_t count, int timeout)
{
    if (!redirected)
        return poll(entries, count, timeout);

    struct pollfd *translated = heap_alloc(count * sizeof *translated);
    if (timeout < 0 || timeout > POLL_MILLISECONDS)
        timeout = POLL_MILLISECONDS;

    int ready = translated ? poll_translated(entries, translated, count, timeout) : 0;
    heap_free(translated, count * sizeof *translated);
    return ready;
}

static struct ibv_comp_channel *adopt_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = rdma.ibv_create_comp_channel(context);

    if (channel && (channel->fd = redirect_take(channel->fd)) < 0) {
        rdma.ibv_destroy_comp_channel(channel);
        return NULL;
    }
    return channel;
}

static struct ibv_comp_channel *redirect_create_comp_channel(struct ibv_context *context)
{
    return redirected ? IN_GATE(adopt_comp_channel(context))
                      : rdma.ibv_create_comp_channel(context);
}

static int redirect_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    if (redirected) {
        redirect_release(channel->fd);
        channel->fd = -1;
    }
    return rdma.ibv_destroy_comp_channel(channel);
}

/* Only rclose waits here, for sends that never complete if the link is dead. */
static int redirect_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                                 void **context)
{
    int number = channel->fd;

    if (!redirected)
        return rdma.ibv_get_cq_event(channel, cq, context);
    if (redirect_poll(&(struct pollfd){number, POLLIN, 0}, 1, POLL_MILLISECONDS) <= 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    channel->fd = redirect_translate(number);
    int result = rdma.ibv_get_cq_event(channel, cq, context);
    channel->fd = number;
    return result;
}

/*
 * rsend and rrecv wait here for a lock that the I/O thread holds briefly. They run under Shunt's
 * locks, where the thread must not be cancelled.
 */
static int redirect_sem_wait(sem_t *semaphore)
{
    if (!thread.locks || thread.internal)
        return sem_wait(semaphore);
    for (unsigned tries = 0; sem_trywait(semaphore) != 0; tries++) {
        if (tries < YIELDS_BEFORE_NAP)
            sched_yield();
        else
            thread_nap(50 * MICROSECONDS);
    }
    return 0;
}

void redirect_enter(void)
{
    thread_become_internal("shunt-rsocket");
    redirected = true;
}

static void *run_redirected(void *argument)
{
    struct thread_start start = *(struct thread_start *)argument;

    redirect_enter();
    heap_free(argument, sizeof start);
    return start.run(start.argument);
}

static int redirect_pthread_create(pthread_t *id, const pthread_attr_t *attributes,
                                   void *(*run)(void *), void *argument)
{
    if (!redirected)
        return pthread_create(id, attributes, run, argument);

    struct thread_start *start = heap_new(struct thread_start);
    if (!start)
        return EAGAIN;
    *start = (struct thread_start){run, argument};

    int error = pthread_create(id, attributes, run_redirected, start);
    if (error)
        heap_delete(start);
    else
        thread_count_start();
    return error;
}

bool redirect_install(void)
{
    static const struct library_symbol symbols[] = {RSOCKET_FUNCTIONS(SYMBOL)};
    static const struct import imports[] = {
        {"open", redirect_open},
        {"eventfd", redirect_eventfd},
        {"socketpair", redirect_socketpair},
        {"close", redirect_close},
        {"read", redirect_read},
        {"write", redirect_write},
        {"fcntl", redirect_fcntl},
        {"poll", redirect_poll},
        {"ibv_create_comp_channel", redirect_create_comp_channel},
        {"ibv_destroy_comp_channel", redirect_destroy_comp_channel},
        {"ibv_get_cq_event", redirect_get_cq_event},
        {"sem_wait", redirect_sem_wait},
        {"pthread_create", redirect_pthread_create},
    };
    static bool tried, built;

    if (!tried)
        built = library_open("librdmacm.so.1", symbols, COUNT_OF(symbols)) &&
                imports_redirect(rsockets.rsocket, imports, COUNT_OF(imports));
    tried = true;
    return built;
}
