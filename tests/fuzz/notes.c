/*
 * A peer between hosts that holds the secret, and sends any writes, notes and window frames. They
 * arrive through the rsocket transport's parser; verbs hands the same notes to the same code.
 */
#include <errno.h>

#include "../unit/manual_service.h"
#include "base/settings.h"
#include "fuzz.h"
#include "pool/placement.h"
#include "transport/rsocket/conduit.h"
#include "transport/rsocket/shelter.h"

enum { CONNECTION = 2 };

static char arriving[16 + UINT16_MAX];
static size_t arriving_size;

static ssize_t receive(int socket, void *buffer, size_t size, int flags)
{
    (void)socket, (void)flags;
    size = min_u64(size, arriving_size);
    memcpy(buffer, arriving, size);
    memmove(arriving, arriving + size, arriving_size -= size);
    errno = EAGAIN;
    return size ? (ssize_t)size : -1;
}

/* Under the sanitizer, a write outside a ring must be a write outside an allocation. */
static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    (void)pool;
    slab->memory = malloc(slab->size);
    return REASON_NONE;
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    (void)pool;
    free(slab->memory);
}

static ssize_t discard_bytes(int socket, const void *buffer, size_t size, int flags)
{
    (void)socket, (void)buffer, (void)flags;
    return (ssize_t)size;
}

static void discard_frame(struct control *control, const struct frame *frame, int fd)
{
    (void)control, (void)frame, (void)fd;
}

static void write_message(struct channel *channel, struct input *input)
{
    uint32_t note = (uint32_t)take_number(input, 3) << 15 | channel->slot;
    uint32_t size = (uint32_t)take_number(input, 2);

    memcpy(arriving, (uint32_t[]){CONNECTION, 0, note, size}, 16);
    arriving_size = 16 + size;
    link_drain(channel->link);
}

static void send_frame(struct channel *channel, struct input *input)
{
    uint64_t choice = take_number(input, 1);
    struct frame frame = {.type = choice & 1 ? FRAME_WINDOW : FRAME_WINDOW_WANTED};

    frame.window.size = choice & 2 ? take_number(input, 8) : UINT64_C(1) << choice / 4 & ~1ULL;
    if (!mirror_take_frame(channel, &frame))
        channel->trouble = REASON_PROTOCOL;
}

static void read_window(struct channel *channel, uint64_t *consumed, uint64_t wanted)
{
    static char target[UINT16_MAX];
    size_t length = 0;
    const char *data = channel->operations->locate(channel, *consumed, &length);
    const struct buffer *ring = &((struct mirror *)channel)->in.ring;

    length = min_u64(length, min_u64(wanted, *channel->landed - *consumed));
    INSIST(data >= ring->data && data + length <= ring->data + buffer_size(ring));
    memcpy(target, data, length);
    channel->operations->credit(channel, *consumed, *consumed + length);
    *consumed += length;
}

static void write_backlog(struct channel *channel, uint64_t size)
{
    struct backlog *backlog = &channel->backlog;

    while (backlog->next_chunk * CHUNK_SIZE < backlog->end + size)
        if (!backlog_extend(backlog, *channel->credited))
            return;
    backlog->end += size;
    channel->operations->publish(channel);
}

static void converse(struct channel *channel, struct input *input)
{
    uint64_t consumed = 0;

    while (input->left && !channel->trouble && !channel->link->trouble) {
        uint64_t step = take_number(input, 1) % 5;

        if (step == 0)
            write_message(channel, input);
        else if (step == 1)
            send_frame(channel, input);
        else if (step == 2)
            read_window(channel, &consumed, take_number(input, 2));
        else if (step == 3)
            write_backlog(channel, take_number(input, 2));
        else
            channel_sweep(channel, *channel->credited);
        INSIST(*channel->credited <= channel->backlog.end);
        INSIST(*channel->landed - consumed <= RING_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct slab_source source = {create_slab, destroy_slab};
    static struct conduit conduit;
    struct control control = {.send = discard_frame};
    struct route route = {.transport = &rsocket_transport, .control = &control};
    struct link *link = &conduit.base.link;
    struct pool pool;
    struct channel *channel = NULL;
    struct frame frame = {0};

    settings.pool_max = 64 * MIB;
    rsockets = (struct rsocket_api){.rrecv = receive, .rsend = discard_bytes};
    arriving_size = 0;
    memset(&conduit, 0, sizeof conduit);
    *link = (struct link){rsocket_transport.link, .state = LINK_READY, .route = &route};
    pool_init(&pool, &source, NODE_ANY);
    conduit_init(&conduit, &pool);
    INSIST(channel_open(link, CONNECTION, NODE_ANY, &frame, &channel) == REASON_NONE);
    INSIST(channel->operations->connect(channel, &frame) == REASON_NONE);

    converse(channel, &(struct input){data, size});

    channel->operations->quiesce(channel);
    channel_close(channel);
    task_cancel(&link->task);
    free(link->channels);
    pool_destroy(&pool);
    INSIST(run_tasks() == 0);
    return 0;
}
