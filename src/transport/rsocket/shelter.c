#include "transport/rsocket/shelter.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/imports.h"
#include "base/real.h"
#include "transport/rdma/rdma_core.h"

#define SYMBOL(name) LIBRARY_SYMBOL(rsockets, name)

/* A sleeping poll cannot follow a descriptor that moves, so it starts afresh this often. */
enum { NAP_MILLISECONDS = 250 };

struct ward {
    struct own_fd own;
    int number; /* the first that it had, which no other ward has */
    struct ward *next;
};

struct thread_start {
    void *(*run)(void *);
    void *argument;
};

struct rsocket_api rsockets;

static THREAD_LOCAL bool sheltered;
static PER_PROCESS struct lock lock;
static PER_PROCESS struct ward *wards;

static struct ward *find(int number)
{
    struct ward *ward = NULL;

    LL_SEARCH_SCALAR(wards, ward, number, number);
    return ward;
}

int shelter_translate(int number)
{
    lock_take(&lock);
    const struct ward *ward = find(number);
    int fd = ward ? own_fd(&ward->own) : number;
    lock_release(&lock);
    return fd;
}

/* Holds on to each number that a moved ward is still known by, until it has a fresh one. */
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

int shelter_adopt(int fd)
{
    if (fd < 0)
        return fd;

    struct ward *ward = heap_new(struct ward);
    lock_take(&lock);
    int result = ward ? take_fresh_number(&ward->own, fd) : -ENOMEM;
    if (result == 0) {
        result = ward->number = own_fd(&ward->own);
        LL_PREPEND(wards, ward);
    }
    lock_release(&lock);
    sys(SYS_close, fd);
    if (result >= 0)
        return result;
    heap_delete(ward);
    errno = -result;
    return -1;
}

void shelter_release(int number)
{
    lock_take(&lock);
    struct ward *ward = find(number);
    if (ward)
        LL_DELETE(wards, ward);
    lock_release(&lock);
    if (ward)
        own_close(&ward->own);
    else if (number >= 0)
        sys(SYS_close, number);
    heap_delete(ward);
}

static int actual(int number)
{
    return sheltered ? shelter_translate(number) : number;
}

static int adopted(int fd)
{
    return sheltered ? shelter_adopt(fd) : fd;
}

static int shelter_open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    return adopted(open(path, flags, mode));
}

static int shelter_eventfd(unsigned count, int flags)
{
    return adopted(eventfd(count, flags));
}

static int shelter_close(int number)
{
    if (!sheltered)
        return close(number);
    shelter_release(number);
    return 0;
}

static int shelter_socketpair(int domain, int type, int protocol, int pair[2])
{
    int made[2];

    if (socketpair(domain, type, protocol, made) != 0)
        return -1;
    made[0] = adopted(made[0]);
    made[1] = adopted(made[1]);
    if (made[0] < 0 || made[1] < 0) {
        shelter_release(made[0]);
        shelter_release(made[1]);
        return -1;
    }
    pair[0] = made[0];
    pair[1] = made[1];
    return 0;
}

static ssize_t shelter_read(int number, void *buffer, size_t size)
{
    return read(actual(number), buffer, size);
}

static ssize_t shelter_write(int number, const void *buffer, size_t size)
{
    return write(actual(number), buffer, size);
}

static int shelter_fcntl(int number, int command, ...)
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
        translated[i] = (struct pollfd){shelter_translate(entries[i].fd), entries[i].events, 0};

    int ready = poll(translated, count, timeout);
    for (nfds_t i = 0; i < count; i++) {
        /* If it has moved meanwhile, the answer may be about another file. */
        if (translated[i].revents && translated[i].fd != shelter_translate(entries[i].fd)) {
            translated[i].revents = 0;
            ready--;
        }
        entries[i].revents = translated[i].revents;
    }
    return ready;
}

/* librdmacm polls in loops, which take an early return in their stride. */
static int shelter_poll(struct pollfd *entries, nfds_t count, int timeout)
{
    if (!sheltered)
        return poll(entries, count, timeout);

    struct pollfd *translated = heap_alloc(count * sizeof *translated);
    if (timeout < 0 || timeout > NAP_MILLISECONDS)
        timeout = NAP_MILLISECONDS;

    int ready = translated ? poll_translated(entries, translated, count, timeout) : 0;
    heap_free(translated, count * sizeof *translated);
    return ready;
}

static struct ibv_comp_channel *shelter_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = rdma.ibv_create_comp_channel(context);

    if (channel && (channel->fd = adopted(channel->fd)) < 0) {
        rdma.ibv_destroy_comp_channel(channel);
        return NULL;
    }
    return channel;
}

static int shelter_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    if (sheltered) {
        shelter_release(channel->fd);
        channel->fd = -1;
    }
    return rdma.ibv_destroy_comp_channel(channel);
}

/* Only rclose waits here, for sends that never complete if the link is dead. */
static int shelter_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                                void **context)
{
    int number = channel->fd;

    if (!sheltered)
        return rdma.ibv_get_cq_event(channel, cq, context);
    if (shelter_poll(&(struct pollfd){number, POLLIN, 0}, 1, NAP_MILLISECONDS) <= 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    channel->fd = shelter_translate(number);
    int result = rdma.ibv_get_cq_event(channel, cq, context);
    channel->fd = number;
    return result;
}

void shelter_enter(void)
{
    thread_become_internal("shunt-rsocket");
    sheltered = true;
}

static void *run_sheltered(void *argument)
{
    struct thread_start start = *(struct thread_start *)argument;

    shelter_enter();
    heap_free(argument, sizeof start);
    return start.run(start.argument);
}

static int shelter_pthread_create(pthread_t *id, const pthread_attr_t *attributes,
                                  void *(*run)(void *), void *argument)
{
    if (!sheltered)
        return pthread_create(id, attributes, run, argument);

    struct thread_start *start = heap_new(struct thread_start);
    if (!start)
        return EAGAIN;
    *start = (struct thread_start){run, argument};

    int error = pthread_create(id, attributes, run_sheltered, start);
    if (error)
        heap_delete(start);
    return error;
}

bool shelter_build(void)
{
    static const struct library_symbol symbols[] = {RSOCKET_FUNCTIONS(SYMBOL)};
    static const struct import imports[] = {
        {"open", shelter_open},
        {"eventfd", shelter_eventfd},
        {"socketpair", shelter_socketpair},
        {"close", shelter_close},
        {"read", shelter_read},
        {"write", shelter_write},
        {"fcntl", shelter_fcntl},
        {"poll", shelter_poll},
        {"ibv_create_comp_channel", shelter_create_comp_channel},
        {"ibv_destroy_comp_channel", shelter_destroy_comp_channel},
        {"ibv_get_cq_event", shelter_get_cq_event},
        {"pthread_create", shelter_pthread_create},
    };
    static bool tried, built;

    if (!tried)
        built = library_open("librdmacm.so.1", symbols, COUNT_OF(symbols)) &&
                imports_redirect(rsockets.rsocket, imports, COUNT_OF(imports));
    tried = true;
    return built;
}
