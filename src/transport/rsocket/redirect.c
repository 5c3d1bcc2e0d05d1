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

enum { YIELDS_BEFORE_NAP = 64 };

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

struct rsocket_api rsockets;

static THREAD_LOCAL bool redirected;

static int redirect_open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    return redirected ? WITH_FORK_LOCK(own_take_number(open(path, flags | O_CLOEXEC, mode)))
                      : open(path, flags, mode);
}

static int redirect_eventfd(unsigned count, int flags)
{
    return redirected ? WITH_FORK_LOCK(own_take_number(eventfd(count, flags | EFD_CLOEXEC)))
                      : eventfd(count, flags);
}

static int take_socketpair(int domain, int type, int protocol, int pair[2])
{
    if (socketpair(domain, type | SOCK_CLOEXEC, protocol, pair) != 0)
        return -1;
    pair[0] = own_take_number(pair[0]);
    pair[1] = own_take_number(pair[1]);
    if (pair[0] >= 0 && pair[1] >= 0)
        return 0;
    close(pair[0] < 0 ? pair[1] : pair[0]);
    return -1;
}

static int redirect_socketpair(int domain, int type, int protocol, int pair[2])
{
    return redirected ? WITH_FORK_LOCK(take_socketpair(domain, type, protocol, pair))
                      : socketpair(domain, type, protocol, pair);
}

static struct ibv_comp_channel *take_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = rdma.ibv_create_comp_channel(context);

    if (channel && (channel->fd = own_take_number(channel->fd)) < 0) {
        rdma.ibv_destroy_comp_channel(channel);
        return NULL;
    }
    return channel;
}

static struct ibv_comp_channel *redirect_create_comp_channel(struct ibv_context *context)
{
    return redirected ? WITH_FORK_LOCK(take_comp_channel(context))
                      : rdma.ibv_create_comp_channel(context);
}

/* Only rclose waits here, for sends that never complete if the link is dead. */
static int redirect_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                                 void **context)
{
    if (!redirected ||
        poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, ANSWER_TIME / MILLISECONDS) > 0)
        return rdma.ibv_get_cq_event(channel, cq, context);
    errno = ETIMEDOUT;
    return -1;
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
            thread_nap(NAP_TIME);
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
        {"ibv_create_comp_channel", redirect_create_comp_channel},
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
