#include "peer/sent_frames.h"

#include "memory/containers.h"

enum { SENT_FRAMES_MAX = 1 << 17 };

void sent_frames_add(struct sent_frames *history, const struct frame *frame)
{
    struct sent_frame *sent =
        history->end - history->first < SENT_FRAMES_MAX ? heap_new(struct sent_frame) : NULL;

    history->end++;
    if (!sent) {
        sent_frames_forget(history, history->end);
        return;
    }
    sent->frame = *frame;
    DL_APPEND(history->frames, sent);
}

void sent_frames_forget(struct sent_frames *history, uint64_t end)
{
    for (; history->first < end; history->first++) {
        struct sent_frame *sent = history->frames;

        if (sent)
            DL_DELETE(history->frames, sent);
        heap_delete(sent);
    }
}
