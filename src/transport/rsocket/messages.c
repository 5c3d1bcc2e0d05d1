#include "transport/rsocket/messages.h"

#include <string.h>

#include "runtime/log.h"
#include "transport/rsocket/redirect.h"
#include "util/clock.h"

#define WRITE_MAX (MESSAGE_PARTS * CHUNK_SIZE)

/* So that a busy peer cannot keep one thread here. */
enum { READS_AT_ONCE = 16 };

/* A message for connection 0 shows that its sender is alive. With immediate data, it asks the same.
 */
struct header {
    uint64_t connection; /* a late message must not reach the slot's next lane */
    uint64_t answered;   /* how many of the peer's writes have arrived */
    uint32_t immediate;
    uint32_t size;
};

static struct message_link *messages_of(const struct rdma_lane *self)
{
    return (struct message_link *)self->lane.link;
}

static void fail(struct message_link *messages, enum reason reason, const char *why)
{
    if (!messages->base.link.trouble)
        log_info("an rsocket link has ended: %s", why);
    link_report(&messages->base.link, reason);
}

static size_t make_room(struct staging *staging, size_t wanted)
{
    if (staging->start == staging->end || STAGING_SIZE - staging->end < wanted) {
        memmove(staging->bytes, staging->bytes + staging->start, staging->end - staging->start);
        staging->end -= staging->start;
        staging->start = 0;
    }
    return STAGING_SIZE - staging->end;
}

static void append(struct staging *staging, const void *bytes, size_t size)
{
    memcpy(staging->bytes + staging->end, bytes, size);
    staging->end += size;
}

static size_t transfer(struct message_link *messages, char *bytes, size_t size, bool sending)
{
    int saved = errno;
    ssize_t done = sending ? rsockets.rsend(messages->socket, bytes, size, MSG_DONTWAIT)
                           : rsockets.rrecv(messages->socket, bytes, size, MSG_DONTWAIT);
    if (done == 0 || (done < 0 && errno != EAGAIN))
        fail(messages, rsocket_why_ended(messages->socket), sending ? "rsend" : "rrecv");
    errno = saved;
    return done > 0 ? (size_t)done : 0;
}

static void push(struct message_link *messages)
{
    struct staging *out = &messages->out;

    if (out->start < out->end)
        out->start += transfer(messages, out->bytes + out->start, out->end - out->start, true);
    if (out->start < out->end && !messages->io_thread_awaits_room) {
        messages->io_thread_awaits_room = true;
        io_thread_wake(messages->io);
    }
}

static bool admits(struct rdma_lane *self, size_t size)
{
    const struct staging *out = &messages_of(self)->out;

    (void)size;
    return out->end - out->start + sizeof(struct header) + WRITE_MAX <= STAGING_SIZE;
}

static enum reason post(struct rdma_lane *self, size_t size)
{
    struct wire_write write = rdma_lane_next_write(self, min_u64(size, WRITE_MAX));
    struct message_link *messages = messages_of(self);
    struct header header = {self->lane.connection, messages->writes_taken, write.immediate,
                            (uint32_t)write.size};

    make_room(&messages->out, sizeof header + write.size);
    append(&messages->out, &header, sizeof header);
    for (uint64_t offset = write.offset, end = offset + write.size; offset < end;
         offset += chunk_run(offset, end))
        append(&messages->out, backlog_at(&self->lane.backlog, offset), chunk_run(offset, end));
    self->out.last_write = ++messages->writes;
    messages->owes_answer = false;
    if (!messages->unanswered_since)
        messages->unanswered_since = clock_now();
    push(messages);
    return REASON_NONE;
}

/* Its bytes have been copied, and the receiver drops those of a connection that has gone. */
static bool has_delivered(struct rdma_lane *self)
{
    (void)self;
    return true;
}

static void send_empty(struct message_link *messages, bool asks)
{
    if (make_room(&messages->out, sizeof(struct header)) < sizeof(struct header))
        return;
    messages->owes_answer = false;
    append(&messages->out, &(struct header){.answered = messages->writes_taken, .immediate = asks},
           sizeof(struct header));
    push(messages);
}

static void ask_for_acknowledgement(struct rdma_lane *self)
{
    struct message_link *messages = messages_of(self);

    if (messages->writes_asked < self->out.last_write) {
        messages->writes_asked = messages->writes;
        send_empty(messages, true);
    }
}

static void deliver(struct message_link *messages, const struct header *header, const char *bytes)
{
    struct rdma_lane *self = (struct rdma_lane *)link_lane(&messages->base.link,
                                                           header->immediate & IMMEDIATE_SLOT_MASK);

    if (!self || self->lane.connection != header->connection)
        return;

    const struct buffer *ring = rdma_lane_expect(self, header->immediate, header->size);
    if (!ring)
        return;

    uint64_t place = load_relaxed(&self->landed) & (buffer_size(ring) - 1);
    if (place + header->size > buffer_size(ring)) {
        lane_report(&self->lane, REASON_PROTOCOL);
        return;
    }
    memcpy(ring->data + place, bytes, header->size);
    rdma_lane_arrive(self, header->immediate, header->size);
}

static void take_messages(struct message_link *messages)
{
    struct staging *in = &messages->in;
    struct header header;

    while (in->end - in->start >= sizeof header) {
        memcpy(&header, in->bytes + in->start, sizeof header);
        if (header.size > WRITE_MAX)
            fail(messages, REASON_LINK_FAILED, "the peer sent too long a message");
        if (header.size > WRITE_MAX || in->end - in->start < sizeof header + header.size)
            return;
        messages->owes_answer |= header.connection != 0;
        messages->writes_taken += header.connection != 0;
        messages->base.acknowledged = min_u64(header.answered, messages->writes);
        deliver(messages, &header, in->bytes + in->start + sizeof header);
        if (!header.connection && header.immediate)
            send_empty(messages, false);
        in->start += sizeof header + header.size;
    }
}

void messages_drain(struct link *link)
{
    struct message_link *messages = (struct message_link *)link;
    struct staging *in = &messages->in;

    for (int reads = 0; reads < READS_AT_ONCE && !link->trouble; reads++) {
        size_t room = make_room(in, sizeof(struct header) + WRITE_MAX);
        size_t got = transfer(messages, in->bytes + in->end, room, false);

        in->end += got;
        take_messages(messages);
        if (got)
            messages->unanswered_since =
                messages->base.acknowledged == messages->writes ? 0 : clock_now();
        if (got < room)
            break;
    }
    if (!link->trouble)
        push(messages);
    rdma_lane_resume(&messages->base);
}

short messages_exchange(struct message_link *messages)
{
    struct link *link = &messages->base.link;
    short events = 0;

    link_lock(link);
    messages->io_thread_awaits_room = true;
    messages->socket = messages->io->socket;
    if (link->state != LINK_FAILED)
        messages_drain(link);
    messages->io_thread_awaits_room = messages->out.start < messages->out.end;
    if (link->state != LINK_FAILED && !link->trouble)
        events = messages->io_thread_awaits_room ? POLLIN | POLLOUT : POLLIN;
    link_unlock(link);
    return events;
}

void messages_review(struct message_link *messages)
{
    struct link *link = &messages->base.link;

    link_lock(link);
    messages_drain(link);
    if (messages->owes_answer && messages->out.start == messages->out.end && !link->trouble)
        send_empty(messages, false);
    if (messages->unanswered_since && clock_now() - messages->unanswered_since > REDIAL_TIME)
        fail(messages, REASON_LINK_FAILED, "the peer does not answer");
    link_unlock(link);
}

void messages_init(struct message_link *messages, struct pool *pool)
{
    static const struct wire wire = {.admits = admits,
                                     .post = post,
                                     .has_delivered = has_delivered,
                                     .ask_for_acknowledgement = ask_for_acknowledgement};

    messages->base.wire = &wire;
    messages->base.pool = pool;
}
