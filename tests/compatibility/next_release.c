/*
 * Makes the library behave as a later release might. It announces every feature, and before each
 * frame it sends one of the type NEW_FRAME. It prints the features that it has agreed on.
 */
#include <stdio.h>
#include <string.h>

#include "peer/control.h"
#include "runtime/real.h"

enum reason __real_control_start(struct control_channel *channel);
enum reason __wrap_control_start(struct control_channel *channel);
void __real_control_send(struct control_channel *channel, const struct frame *frame, int fd);
void __wrap_control_send(struct control_channel *channel, const struct frame *frame, int fd);

enum reason __wrap_control_start(struct control_channel *channel)
{
    channel->features = UINT32_MAX;
    return __real_control_start(channel);
}

void __wrap_control_send(struct control_channel *channel, const struct frame *frame, int fd)
{
    struct frame unknown = {.type = NEW_FRAME, .id = frame->id};
    char line[64];

    memset(unknown.body, 0x7f, sizeof unknown.body);
    /* One of them carries a descriptor, which the peer must not take for the next frame's. */
    __real_control_send(channel, &unknown, frame->type == FRAME_MEMORY ? fd : -1);
    __real_control_send(channel, frame, fd);
    sys(SYS_write, 2, line,
        snprintf(line, sizeof line, "new features: %#x\n", channel->features & ~FEATURES));
}
