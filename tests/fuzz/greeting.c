/* A stranger on a control channel between hosts, whose bytes arrive in pieces of any size. */
#include <unistd.h>

#include "config/settings.h"
#include "fuzz.h"
#include "peer/control.h"

static void opened(struct control_channel *channel, uint64_t identity)
{
    (void)channel, (void)identity;
    abort();
}

static struct control_channel *predecessor(struct control_channel *channel)
{
    (void)channel;
    return NULL;
}

static void ended(struct control_channel *channel, enum peer_loss loss, enum reason reason)
{
    (void)loss, (void)reason;
    control_close(channel);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    settings_load((char *[]){"SHUNT_SECRET=a secret for the tests alone", NULL});
    INSIST(seal_init() == REASON_NONE);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct control_client client = {
        .opened = opened, .predecessor = predecessor, .ended = ended};
    struct control_channel channel = {.client = &client, .sealed = true};
    struct input input = {data, size};
    int ends[2];

    INSIST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    INSIST(own_adopt(&channel.socket, ends[1]) == 0 && control_start(&channel) == REASON_NONE);
    while (input.left && channel.stage != CONTROL_CLOSED) {
        char piece[256];
        size_t length = 1 + take_number(&input, 1);

        take(&input, piece, length);
        INSIST(write(ends[0], piece, length) == (ssize_t)length);
        channel.socket.on_ready(&channel.socket);
    }
    if (channel.stage != CONTROL_CLOSED)
        control_close(&channel);
    close(ends[0]);
    return 0;
}
