/*
 * Growing and shrinking a mirror's ring. The reader offers a new one in FRAME_WINDOW, when asked or
 * when the old one has been idle. The sender declines, or flips the parity of its notes. The reader
 * then moves its unread bytes across, to the places that they would have had.
 */
#include <string.h>

#include "transport/rdma/mirror.h"

/* A ring shrinks after this many sweeps in which little has landed. */
enum { QUIET_SWEEPS = 4 };

static struct buffer take_offer(struct mirror *mirror, bool as_ring)
{
    struct buffer unused = as_ring ? mirror->in.ring : mirror->in.offered;

    if (as_ring)
        mirror->in.ring = mirror->in.offered;
    mirror->in.offered = (struct buffer){0};
    store_relaxed(&mirror->in.moved, false);
    mirror->channel.window_size = buffer_size(&mirror->in.ring);
    return unused;
}

static char *place_in(const struct buffer *ring, uint64_t offset)
{
    return ring->data + (offset & (buffer_size(ring) - 1));
}

void mirror_finish_move(struct mirror *mirror)
{
    const struct buffer *from = &mirror->in.ring;
    const struct buffer *to = &mirror->in.offered;
    uint64_t smaller = min_u64(buffer_size(from), buffer_size(to));

    for (uint64_t offset = load_relaxed(&mirror->in.consumed); offset < mirror->in.moved_at;) {
        uint64_t run = min_u64(smaller - (offset & (smaller - 1)), mirror->in.moved_at - offset);

        memcpy(place_in(to, offset), place_in(from, offset), run);
        offset += run;
    }
    lock_take(&mirror->channel.link->lock);
    struct buffer old = take_offer(mirror, true);
    lock_release(&mirror->channel.link->lock);
    pool_put(mirror_link_of(mirror)->pool, &old);
}

static bool offer(struct mirror *mirror, uint64_t size)
{
    struct buffer ring;

    if (pool_get(mirror_link_of(mirror)->pool, size, mirror->in.node, &ring))
        return false;
    lock_take(&mirror->channel.link->lock);
    mirror->in.offered = ring;
    lock_release(&mirror->channel.link->lock);
    channel_send(&mirror->channel,
                 &(struct frame){.type = FRAME_WINDOW, .window = mirror_place_of(&ring)});
    return true;
}

static void answer_request(struct mirror *mirror)
{
    if (load_acquire(&mirror->in.moved))
        mirror_finish_move(mirror);
    if (!mirror->in.wanted)
        return;
    if (mirror->in.offered.slab) {
        /* The sender has taken the last offer, but the note that says so is still on its way. */
        task_schedule(&mirror->channel.sweep, DELAY_2_MS);
        return;
    }

    uint64_t size = mirror->in.wanted;
    mirror->in.wanted = 0;
    mirror->in.quiet_sweeps = 0;
    if (size <= mirror->channel.window_size)
        return;
    while (size > mirror->channel.window_size && !offer(mirror, size))
        size /= 4;
    if (size <= mirror->channel.window_size)
        channel_send(&mirror->channel, &(struct frame){.type = FRAME_WINDOW}); /* a refusal */
}

static bool take_decline(struct mirror *mirror)
{
    struct buffer unused = {0};

    lock_take(&mirror->channel.link->lock);
    bool valid = mirror->in.offered.slab && !mirror->in.moved;
    if (valid)
        unused = take_offer(mirror, false);
    lock_release(&mirror->channel.link->lock);
    pool_put(mirror_link_of(mirror)->pool, &unused);
    return valid;
}

static void take_ring(struct mirror *mirror, const struct window_place *ring)
{
    lock_take(&mirror->channel.link->lock);
    uint64_t in_use = load_relaxed(&mirror->channel.backlog.end) - load_relaxed(&mirror->credited);
    bool takes = ring->size > mirror->out.ring.size || in_use <= ring->size;

    mirror->out.asking = false;
    mirror->out.refused = !ring->size;
    if (ring->size && takes) {
        mirror->out.ring = *ring;
        mirror->out.note ^= NOTE_PARITY;
    } else if (ring->size) {
        channel_send(&mirror->channel, &(struct frame){.type = FRAME_WINDOW_WANTED});
    }
    lock_release(&mirror->channel.link->lock);
    if (ring->size && takes)
        mirror_send_note(mirror);
}

bool mirror_take_frame(struct channel *channel, const struct frame *frame)
{
    struct mirror *mirror = (struct mirror *)channel;
    uint64_t size = frame->window.size;

    if (size && !mirror_is_ring_size(size))
        return false;
    channel_want_sweep(channel);
    if (frame->type == FRAME_WINDOW) {
        take_ring(mirror, &frame->window);
        return true;
    }
    if (frame->type != FRAME_WINDOW_WANTED || (!size && !take_decline(mirror)))
        return false;
    mirror->in.wanted = max_u64(mirror->in.wanted, size);
    answer_request(mirror);
    return true;
}

static void ask_again(struct mirror *mirror)
{
    struct link *link = mirror->channel.link;

    lock_take(&link->lock);
    mirror->out.refused = false;
    if (mirror->out.stall == STALL_CREDIT)
        mirror_flush(mirror);
    lock_release(&link->lock);
}

bool mirror_sweep(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;
    uint64_t landed = atomic_load(&mirror->landed);
    uint64_t consumed = load_relaxed(&mirror->in.consumed);
    bool light =
        landed - mirror->in.landed_at_sweep < channel->window_size / 16 && landed == consumed;

    if (channel->trouble)
        return false;
    mirror->in.landed_at_sweep = landed;
    mirror->in.quiet_sweeps = light ? mirror->in.quiet_sweeps + 1 : 0;
    if (consumed / CREDIT_UNIT * CREDIT_UNIT > load_relaxed(&mirror->in.reported))
        mirror_send_note(mirror);
    ask_again(mirror);
    answer_request(mirror);
    if (mirror->in.quiet_sweeps >= QUIET_SWEEPS && channel->window_size > RING_MIN &&
        !mirror->in.offered.slab) {
        mirror->in.quiet_sweeps = 0;
        offer(mirror, RING_MIN);
    }
    return channel->window_size > RING_MIN || mirror->in.offered.slab;
}
