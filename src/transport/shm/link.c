/* An shm link: a map of the lanes that have events, and a socket pair for a doorbell. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "memory/placement.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"
#include "transport/doorbell.h"
#include "transport/shm/shm.h"

static struct shm_ready_map *ready_map(const struct link *link)
{
    return ((const struct shm_link *)link)->ready;
}

/* A socket, not an eventfd: the peer cannot use its end to block us or to steal a wake-up. */
static enum reason send_doorbell(struct link *link)
{
    struct own_fd theirs = {0};
    int error = unix_open_pair(&link->own_context.doorbell, &theirs);

    if (!error)
        link_send(link, &(struct frame){.type = FRAME_LINK}, own_fd(&theirs));
    own_close(&theirs);
    return error ? reason_from_error(error) : REASON_NONE;
}

static void open_link(struct link *link)
{
    struct shm_link *shm = (struct shm_link *)link;
    enum reason reason =
        pool_get(&shm_route_of(link)->pool, READY_MAP_BUFFER, NODE_ANY, &shm->buffer);

    if (!reason) {
        shm->ready = memset(shm->buffer.data, 0, sizeof *shm->ready);
        if (link->active)
            return;
        reason = send_doorbell(link);
    }
    if (reason)
        link_fail(link, reason);
    else
        link_ready(link);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    (void)frame;
    if (!link->active)
        return false;
    if (!own_is_open(passed)) {
        link_fail(link, REASON_NO_DESCRIPTORS);
        return true;
    }
    if (sys_get_option(own_fd(passed), SOL_SOCKET, SO_DOMAIN) != AF_UNIX)
        return false;
    own_transfer(&link->own_context.doorbell, passed);
    link_ready(link);
    return true;
}

static void stop(struct link *link)
{
    (void)link;
}

static void close_link(struct link *link)
{
    pool_put(&shm_route_of(link)->pool, &((struct shm_link *)link)->buffer);
}

/* Sequentially consistent, to pair with `arm` and then `drain`: one side sees the other's store. */
static void set_ready(struct shm_ready_map *map, uint32_t slot)
{
    atomic_fetch_or(&map->slots[slot / SLOTS_PER_WORD], UINT64_C(1) << slot % SLOTS_PER_WORD);
    atomic_fetch_or(&map->groups, UINT64_C(1) << slot / GROUP_SLOTS);
}

/* A socket has room for only a few hundred rings that nobody has taken yet. */
static void ring_by_frame(struct link *link)
{
    link_send(link, &(struct frame){.type = FRAME_DOORBELL}, -1);
}

void shm_link_signal(struct link *link, struct shm_ready_map *map, uint32_t slot)
{
    set_ready(map, slot);
    if (!atomic_load(&map->armed) || !atomic_exchange(&map->armed, 0))
        return;
    if (sys(SYS_sendto, own_fd(&link->own_context.doorbell), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) <
        0)
        ring_by_frame(link);
    counter_add(doorbells, 1);
}

void shm_link_ring(struct link *link, uint64_t doorbell, struct shm_ready_map *map, uint32_t slot)
{
    if (!doorbell_ring(&link->own_context.doorbell, doorbell)) {
        set_ready(map, slot);
        ring_by_frame(link);
    }
    counter_add(doorbells, 1);
}

/* A thread that has taken the marks holds the lock until it has notified their lanes. */
static bool has_events(struct context *context)
{
    return load_acquire(&ready_map(link_of_own_context(context))->groups) ||
           load_acquire(&context->lock.word) != LOCK_FREE;
}

static void drain_word(struct link *link, uint32_t word)
{
    _Atomic uint64_t *marks = &ready_map(link)->slots[word];

    if (!atomic_load(marks))
        return;
    for (uint64_t bits = atomic_exchange(marks, 0); bits; bits &= bits - 1) {
        struct lane *lane =
            link_lane(link, word * SLOTS_PER_WORD + (uint32_t)__builtin_ctzll(bits));

        if (lane)
            lane_notify(lane);
    }
}

static void drain(struct context *context)
{
    struct link *link = link_of_own_context(context);
    struct shm_ready_map *map = ready_map(link);

    if (!atomic_load(&map->groups))
        return;
    for (uint64_t bits = atomic_exchange(&map->groups, 0); bits; bits &= bits - 1) {
        uint32_t first = (uint32_t)__builtin_ctzll(bits) * WORDS_PER_GROUP;

        for (uint32_t word = first; word < min_u64(first + WORDS_PER_GROUP, COUNT_OF(map->slots));
             word++)
            drain_word(link, word);
    }
}

static void arm(struct context *context, bool armed)
{
    struct shm_ready_map *map = ready_map(link_of_own_context(context));

    if (atomic_load(&map->armed) != armed)
        atomic_store(&map->armed, armed);
}

static void acknowledge(struct context *context)
{
    long count = unix_receive(&context->doorbell, &(char){0}, 1, NULL);

    if (count <= 0 && count != -EAGAIN)
        context_report(context, count == -EBADMSG ? REASON_PROTOCOL : REASON_PEER_DIED);
}

const struct link_operations shm_link_operations = {
    .size = sizeof(struct shm_link),
    .open = open_link,
    .take_frame = take_frame,
    .stop = stop,
    .close = close_link,
    .context = {has_events, drain, arm, acknowledge},
};
