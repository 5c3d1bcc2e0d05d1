/*
 * The frames that a control channel has sent and its peer has not acknowledged, so that they can be
 * sent again on another socket. Frames are numbered from 0. The channel's lock guards it.
 */
#pragma once

#include "protocol/frame.h"

struct sent_frame {
    struct sent_frame *prev, *next;
    struct frame frame;
};

struct sent_frames {
    struct sent_frame *frames;
    uint64_t first; /* the number of the first of them */
    uint64_t end;   /* and of the next that will be sent */
};

/* Where there is no room, it forgets all frames so far, this one too. */
void sent_frames_add(struct sent_frames *history, const struct frame *frame);

/* Forgets the frames before number `end`. */
void sent_frames_forget(struct sent_frames *history, uint64_t end);
