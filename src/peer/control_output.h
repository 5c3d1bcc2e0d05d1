/* What control.c and control_output.c share. */
#pragma once

#include "peer/control.h"

INLINE size_t control_record_size(const struct control_channel *channel)
{
    return channel->sealed ? sizeof(struct record) : sizeof(struct frame);
}

void control_on_ready(struct own_fd *socket);

/* Sends a frame that the history does not keep. */
void control_send_uncounted(struct control_channel *channel, const struct frame *frame);

/* Under the channel's lock. */
void control_send_frame(struct control_channel *channel, const struct frame *frame, int fd);
void control_send_bytes(struct control_channel *channel, struct record *record, size_t size,
                        int fd);
void control_flush(struct control_channel *channel);
void control_drop_output(struct control_channel *channel);
