/* The control channel: frames arrive late but in order, and the last ones can die with a sender. */
#pragma once

#include "base/frame.h"
#include "run.h"

void control_start(void);
void control_send(enum side side, const struct frame *frame);

/* The next frame for `side`, or NULL. */
const struct frame *control_peek(enum side side);
struct frame control_take(enum side side);

/* `side` dies before some of its frames have reached the kernel, or the other host. */
void control_lose_last_frames(enum side side);

/* Valid until the next call. */
const char *frame_text(const struct frame *frame);
