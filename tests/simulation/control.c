#include "control.h"

#include <inttypes.h>
#include <stdio.h>

/* By sender. */
static struct queue {
    unsigned sent;
    unsigned taken;
    struct frame frames[256];
} queues[SIDES];

void control_start(void)
{
    FOR_EACH_SIDE(side)
        queues[side].sent = queues[side].taken = 0;
}

void control_send(enum side side, const struct frame *frame)
{
    struct queue *queue = &queues[side];

    if (queue->sent == COUNT_OF(queue->frames))
        fail(side, "endless frames");
    trace(side, "sends %s", frame_text(frame));
    queue->frames[queue->sent++] = *frame;
}

const struct frame *control_peek(enum side side)
{
    const struct queue *queue = &queues[other(side)];

    return queue->taken < queue->sent ? &queue->frames[queue->taken] : NULL;
}

struct frame control_take(enum side side)
{
    struct queue *queue = &queues[other(side)];

    return queue->frames[queue->taken++];
}

void control_lose_last_frames(enum side side)
{
    struct queue *queue = &queues[side];
    unsigned lost = (unsigned)roll(queue->sent - queue->taken + 1);

    trace(side, "its last %u frames are lost", lost);
    queue->sent -= lost;
}

const char *frame_text(const struct frame *frame)
{
    static const char *const names[] = {
        [FRAME_RELEASE] = "RELEASE", [FRAME_OFFER] = "OFFER", [FRAME_REPLAYED] = "REPLAYED",
        [FRAME_HURRY] = "HURRY",     [FRAME_RESET] = "RESET",
    };
    static char text[128];

    if (frame->type == FRAME_SWITCH)
        snprintf(text, sizeof text, "SWITCH after %" PRIu64, frame->switch_over.tcp_bytes);
    else if (frame->type == FRAME_HAND_BACK)
        snprintf(text, sizeof text, "HAND_BACK %" PRIu64 "..%" PRIu64 ", consumed %" PRIu64,
                 frame->hand_back.from, frame->hand_back.end, frame->hand_back.consumed);
    else
        return names[frame->type];
    return text;
}
