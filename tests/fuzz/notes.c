/*
 * A peer between hosts that holds the secret, and sends any writes, notes and window frames. They
 * arrive through the rsocket transport's parser; verbs hands the same notes to the same code.
 */
#include <errno.h>

#include "../unit/manual_service.h"
#include "config/settings.h"
#include "fuzz.h"
#include "memory/placement.h"
#include "transport/rsocket/messages.h"
#include "transport/rsocket/redirect.h"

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

static void write_message(struct lane *lane, struct input *input)
{
    uint32_t immediate = (uint32_t)take_number(input, 3) << 15 | lane->slot;
    uint32_t size = (uint32_t)take_number(input, 2);

    memcpy(arriving, (uint32_t[]){CONNECTION, 0, immediate, size}, 16);
    arriving_size = 16 + size;
    context_drain(lane->link->context);
}

static void send_frame(struct lane *lane, struct input *input)
{
    uint64_t choice = take_number(input, 1);
    struct frame frame = {.type = choice & 1 ? FRAME_WINDOW : FRAME_WINDOW_WANTED};

    frame.window.size = choice & 2 ? take_number(input, 8) : UINT64_C(1) << choice / 4 % 32 & ~1ULL;
    if (!rdma_lane_take_frame(lane, &frame))
        lane->trouble = REASON_PROTOCOL;
}

static void read_window(struct lane *lane, uint64_t *consumed, uint64_t wanted)
{
    static char target[UINT16_MAX];
    size_t length = 0;
    const char *data = lane->operations->locate(lane, *consumed, &length);
    const struct buffer *ring = &((struct rdma_lane *)lane)->in.ring;

    length = min_u64(length, min_u64(wanted, *lane->landed - *consumed));
    INSIST(data >= ring->data && data + length <= ring->data + buffer_size(ring));
    memcpy(target, data, length);
    lane->operations->credit(lane, *consumed, *consumed + length);
    *consumed += length;
}

static void write_backlog(struct lane *lane, uint64_t size)
{
    struct backlog *backlog = &lane->backlog;

    while (backlog->room < backlog->end + size)
        if (!backlog_extend(backlog, *lane->credited, size))
            return;
    backlog->end += size;
    lane->operations->publish(lane);
}

static void converse(struct lane *lane, struct input *input)
{
    uint64_t consumed = 0;

    while (input->left && !lane->trouble && !lane->link->trouble) {
        uint64_t step = take_number(input, 1) % 5;

        if (step == 0)
            write_message(lane, input);
        else if (step == 1)
            send_frame(lane, input);
        else if (step == 2)
            read_window(lane, &consumed, take_number(input, 2));
        else if (step == 3)
            write_backlog(lane, take_number(input, 2));
        else
            lane_sweep(lane, *lane->credited);
        INSIST(*lane->credited <= lane->backlog.end);
        INSIST(*lane->landed - consumed <= RING_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct slab_source source = {.create = create_slab, .destroy = destroy_slab};
    static struct message_link messages;
    struct control control = {.send = discard_frame};
    struct route route = {.transport = &rsocket_transport, .control = &control};
    struct link *link = &messages.base.link;
    struct pool pool;
    struct lane *lane = NULL;
    struct frame frame = {0};

    settings.pool_max = 64 * MIB;
    rsockets = (struct rsocket_api){.rrecv = receive, .rsend = discard_bytes};
    arriving_size = 0;
    memset(&messages, 0, sizeof messages);
    *link = (struct link){rsocket_transport.link, .state = LINK_READY, .route = &route};
    link->own_context = (struct context){&link->operations->context, .works = true};
    link_join(link, &link->own_context);
    pool_init(&pool, &source, NODE_ANY);
    messages_init(&messages, &pool);
    INSIST(lane_open(link, CONNECTION, NODE_ANY, &frame, &lane) == REASON_NONE);
    INSIST(lane->operations->connect(lane, &frame) == REASON_NONE);

    converse(lane, &(struct input){data, size});

    lane->operations->quiesce(lane);
    lane_close(lane);
    task_cancel(&link->task);
    free(link->lanes);
    pool_destroy(&pool);
    INSIST(run_tasks() == 0);
    return 0;
}
