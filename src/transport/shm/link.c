/* An shm link: a map of the channels that have news, and a socket pair for a doorbell. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/counters.h"
#include "base/real.h"
#include "pool/placement.h"
#include "transport/shm/shm.h"

static struct shm_ready_map *ready_map(const struct link *link)
{
    return ((const struct shm_link *)link)->ready;
}

/* A socket, not an eventfd: the peer cannot use its end to block us or to steal a wake-up. */
static enum reason offer_doorbell(struct link *link)
{
    int ends[2];
    long error = sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);

    if (error)
        return reason_from_error(error);
    error = own_adopt(&link->doorbell, ends[0]);
    if (!error)
        link_send(link, &(struct frame){.type = FRAME_LINK}, ends[1]);
    sys(SYS_close, ends[1]);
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
        reason = offer_doorbell(link);
    }
    if (reason)
        link_fail(link, reason);
    else
        link_ready(link);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    (void)frame;
    if (!own_is_open(passed)) {
        link_fail(link, REASON_NO_DESCRIPTORS);
        return true;
    }
    if (sys_get_option(own_fd(passed), SOL_SOCKET, SO_DOMAIN) != AF_UNIX)
        return false;
    own_transfer(&link->doorbell, passed);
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

/* Sequentially consistent throughout: either `drain` sees the mark, or this sees `armed`. */
void shm_link_signal(struct link *link, struct shm_ready_map *map, uint32_t slot)
{
    atomic_fetch_or(&map->slots[slot / SLOTS_PER_WORD], UINT64_C(1) << slot % SLOTS_PER_WORD);
    atomic_fetch_or(&map->groups, UINT64_C(1) << slot / GROUP_SLOTS);
    if (atomic_load(&map->armed) && atomic_exchange(&map->armed, 0)) {
        sys(SYS_sendto, own_fd(&link->doorbell), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        counter_add(doorbells, 1);
    }
}

static bool has_news(struct link *link)
{
    return load_relaxed(&ready_map(link)->groups);
}

static void drain_word(struct link *link, uint32_t word)
{
    _Atomic uint64_t *marks = &ready_map(link)->slots[word];

    if (!atomic_load(marks))
        return;
    for (uint64_t bits = atomic_exchange(marks, 0); bits; bits &= bits - 1) {
        struct channel *channel =
            link_channel(link, word * SLOTS_PER_WORD + (uint32_t)__builtin_ctzll(bits));

        if (channel)
            channel_notify(channel);
    }
}

static void drain(struct link *link)
{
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

static void arm(struct link *link, bool armed)
{
    if (atomic_load(&ready_map(link)->armed) != armed)
        atomic_store(&ready_map(link)->armed, armed);
}

static void acknowledge(struct link *link)
{
    char rings[64];
    long count = sys(SYS_recvfrom, own_fd(&link->doorbell), rings, sizeof rings, MSG_DONTWAIT);

    if (count <= 0 && count != -EAGAIN)
        link_report(link, REASON_PEER_DIED);
}

const struct link_operations shm_link_operations = {
    .size = sizeof(struct shm_link),
    .open = open_link,
    .take_frame = take_frame,
    .stop = stop,
    .close = close_link,
    .has_news = has_news,
    .drain = drain,
    .arm = arm,
    .acknowledge = acknowledge,
};
