#include "peer/history.h"

#include "memory/containers.h"

enum { HISTORY_MAX = 1 << 17 };

void history_add(struct frame_history *history, const struct frame *frame)
{
    struct sent_frame *sent =
        history->end - history->first < HISTORY_MAX ? heap_new(struct sent_frame) : NULL;

    history->end++;
    if (!sent) {
        history_forget(history, history->end);
        return;
    }
    sent->frame = *frame;
    DL_APPEND(history->frames, sent);
}

void history_forget(struct frame_history *history, uint64_t end)
{
    for (; history->first < end; history->first++) {
        struct sent_frame *sent = history->frames;

        if (sent)
            DL_DELETE(history->frames, sent);
        heap_delete(sent);
    }
}
