#include "socket/deferred.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "memory/containers.h"
#include "runtime/call.h"
#include "runtime/real.h"
#include "socket/io.h"
#include "util/clock.h"

struct deferred {
    struct deferred *next;
    long (*call)(int fd, int argument); /* NULL: send `bytes` */
    int fd;
    int argument;
    size_t size;
    char bytes[];
};

/* Changed only with signals blocked. */
static THREAD_LOCAL struct deferred *queue;

/* The program was told that these bytes were sent, so even a non-blocking socket takes them all. */
static void send_all(const struct deferred *deferred)
{
    for (size_t sent = 0; sent < deferred->size;) {
        struct iovec rest = {(char *)deferred->bytes + sent, deferred->size - sent};
        long result = send_transfer(&(struct transfer){
            .fd = deferred->fd, .flags = deferred->argument, .parts = &rest, .part_count = 1});

        if (result > 0)
            sent += (size_t)result;
        else if (result == -EAGAIN)
            thread_nap(MILLISECONDS);
        else if (result != -EINTR)
            return;
    }
}

static void run_queue(void)
{
    sigset_t saved;

    thread_block_signals(&saved);

    int cancel_state = call_disable_cancellation();
    thread.deferred = false;

    /* These calls were made before the handler left, so none of them may be abandoned. */
    bool leaving = thread.leaving;
    thread.leaving = false;
    while (queue) {
        struct deferred *deferred = queue;

        queue = deferred->next;
        if (deferred->call)
            deferred->call(deferred->fd, deferred->argument);
        else
            send_all(deferred);
        munmap(deferred, sizeof *deferred + deferred->size);
    }
    thread.leaving = leaving;
    call_restore_cancellation(cancel_state);
    thread_restore_signals(&saved);
}

/* The heap's lock may be the one that was interrupted. */
static struct deferred *new_deferred(int fd, int argument, size_t size)
{
    struct deferred *deferred =
        sys_map(sizeof *deferred + size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (deferred)
        *deferred = (struct deferred){.fd = fd, .argument = argument, .size = size};
    return deferred;
}

static void enqueue(struct deferred *deferred)
{
    sigset_t saved;

    thread_block_signals(&saved);
    LL_APPEND(queue, deferred);
    thread.run_deferred = run_queue;
    thread.deferred = true;
    thread_restore_signals(&saved);
}

long defer_send(const struct transfer *transfer)
{
    if (transfer->from_file)
        return -EAGAIN;

    struct transfer cursor = *transfer;
    struct deferred *deferred = new_deferred(cursor.fd, cursor.flags, cursor.size);
    if (!deferred)
        return -ENOBUFS;
    while (transfer_left(&cursor)) {
        size_t length = 0;
        const char *source = transfer_next(&cursor, &length);

        memcpy(deferred->bytes + cursor.done, source, length);
        transfer_step(&cursor, length);
    }
    enqueue(deferred);
    return (long)cursor.size;
}

long defer_call(long (*call)(int fd, int argument), int fd, int argument)
{
    struct deferred *deferred = new_deferred(fd, argument, 0);

    if (!deferred)
        return -ENOMEM;
    deferred->call = call;
    enqueue(deferred);
    return 0;
}
