#include "transport/rsocket/conduit.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "transport/rsocket/shelter.h"

#define SILENCE_MAX (3 * SECONDS)
#define WRITE_MAX (CONDUIT_PARTS * CHUNK_SIZE)

/* So that a busy peer cannot keep one thread here. */
enum { READS_AT_ONCE = 16 };

/* A message with no connection is only an answer, and needs none itself. */
struct header {
    uint64_t connection; /* a late message must not reach the slot's next channel */
    uint32_t note;
    uint32_t size;
};

static struct conduit *conduit_of(const struct mirror *mirror)
{
    return (struct conduit *)mirror->channel.link;
}

static void fail(struct conduit *conduit, const char *why)
{
    if (!conduit->base.link.trouble)
        log_info("an rsocket link has failed: %s", why);
    link_report(&conduit->base.link, REASON_LINK_FAILED);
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

/* rsend and rrecv may wait for a lock inside librdmacm, where the thread must not be cancelled. */
static size_t transfer(struct conduit *conduit, char *bytes, size_t size, bool sending)
{
    int saved = errno;
    int cancellation = 0;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    ssize_t done = sending ? rsockets.rsend(conduit->socket, bytes, size, MSG_DONTWAIT)
                           : rsockets.rrecv(conduit->socket, bytes, size, MSG_DONTWAIT);
    if (done == 0 || (done < 0 && errno != EAGAIN))
        fail(conduit, sending ? "rsend" : "rrecv");
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return done > 0 ? (size_t)done : 0;
}

static void push(struct conduit *conduit)
{
    struct staging *out = &conduit->out;

    if (out->start < out->end)
        out->start += transfer(conduit, out->bytes + out->start, out->end - out->start, true);
    if (out->start < out->end && !conduit->pump_awaits_room) {
        conduit->pump_awaits_room = true;
        pump_wake(conduit->pump);
    }
}

static bool admits(struct mirror *mirror, size_t size)
{
    const struct staging *out = &conduit_of(mirror)->out;

    (void)size;
    return out->end - out->start + sizeof(struct header) + WRITE_MAX <= STAGING_SIZE;
}

static void post(struct mirror *mirror, const struct wire_write *write)
{
    struct conduit *conduit = conduit_of(mirror);
    struct header header = {mirror->channel.connection, write->note, (uint32_t)write->size};

    make_room(&conduit->out, sizeof header + write->size);
    append(&conduit->out, &header, sizeof header);
    for (uint64_t offset = write->offset, end = offset + write->size; offset < end;
         offset += chunk_run(offset, end))
        append(&conduit->out, backlog_at(&mirror->channel.backlog, offset), chunk_run(offset, end));
    conduit->owes_answer = false;
    if (!conduit->unanswered_since)
        conduit->unanswered_since = clock_now();
    push(conduit);
}

/* Its bytes have been copied, and the receiver drops those of a connection that has gone. */
static bool has_delivered(struct mirror *mirror)
{
    (void)mirror;
    return true;
}

static void deliver(struct conduit *conduit, const struct header *header, const char *bytes)
{
    struct mirror *mirror =
        (struct mirror *)link_channel(&conduit->base.link, header->note & NOTE_SLOT_MASK);

    if (!mirror || mirror->channel.connection != header->connection)
        return;

    const struct buffer *ring = mirror_expect(mirror, header->note, header->size);
    if (!ring)
        return;

    uint64_t place = load_relaxed(&mirror->landed) & (buffer_size(ring) - 1);
    if (place + header->size > buffer_size(ring)) {
        channel_report(&mirror->channel, REASON_PROTOCOL);
        return;
    }
    memcpy(ring->data + place, bytes, header->size);
    mirror_arrive(mirror, header->note, header->size);
}

static void take_messages(struct conduit *conduit)
{
    struct staging *in = &conduit->in;
    struct header header;

    while (in->end - in->start >= sizeof header) {
        memcpy(&header, in->bytes + in->start, sizeof header);
        if (header.size > WRITE_MAX)
            fail(conduit, "the peer sent too long a message");
        if (header.size > WRITE_MAX || in->end - in->start < sizeof header + header.size)
            return;
        conduit->owes_answer |= header.connection != 0;
        deliver(conduit, &header, in->bytes + in->start + sizeof header);
        in->start += sizeof header + header.size;
    }
}

void conduit_drain(struct link *link)
{
    struct conduit *conduit = (struct conduit *)link;
    struct staging *in = &conduit->in;

    for (int reads = 0; reads < READS_AT_ONCE && !link->trouble; reads++) {
        size_t room = make_room(in, sizeof(struct header) + WRITE_MAX);
        size_t got = transfer(conduit, in->bytes + in->end, room, false);

        if (got)
            conduit->unanswered_since = 0;
        in->end += got;
        take_messages(conduit);
        if (got < room)
            break;
    }
    if (!link->trouble)
        push(conduit);
    mirror_resume(&conduit->base);
}

short conduit_exchange(struct conduit *conduit)
{
    struct link *link = &conduit->base.link;
    short events = 0;

    lock_take(&link->lock);
    conduit->pump_awaits_room = true;
    conduit->socket = conduit->pump->socket;
    if (link->state != LINK_FAILED)
        conduit_drain(link);
    conduit->pump_awaits_room = conduit->out.start < conduit->out.end;
    if (link->state != LINK_FAILED && !link->trouble)
        events = conduit->pump_awaits_room ? POLLIN | POLLOUT : POLLIN;
    lock_release(&link->lock);
    return events;
}

void conduit_tick(struct conduit *conduit)
{
    struct link *link = &conduit->base.link;

    lock_take(&link->lock);
    conduit_drain(link);
    if (conduit->owes_answer && conduit->out.start == conduit->out.end && !link->trouble) {
        conduit->owes_answer = false;
        make_room(&conduit->out, sizeof(struct header));
        append(&conduit->out, &(struct header){0}, sizeof(struct header));
        push(conduit);
    }
    if (conduit->unanswered_since && clock_now() - conduit->unanswered_since > SILENCE_MAX)
        fail(conduit, "the peer does not answer");
    lock_release(&link->lock);
}

void conduit_init(struct conduit *conduit, struct pool *pool)
{
    static const struct wire wire = {admits, post, has_delivered};

    conduit->base.wire = &wire;
    conduit->base.pool = pool;
    conduit->base.parts = CONDUIT_PARTS;
}
