/* Inside src/stream. */
#pragma once

#include "stream/stream.h"

/* Takes the peer's FRAME_HAND_BACK, and answers with ours. False if its offsets are impossible. */
bool hand_back_take(struct stream *stream, const struct frame *frame);

void hand_back_take_reset(struct stream *stream, const struct frame *frame);
