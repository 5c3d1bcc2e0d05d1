/* Calls that are under way at the moment of the upgrade. */
#include "rig/rig.h"

/* An armed one-shot registration holds up the upgrade, so the next large call lets it in. */
static void connect_with_a_spent_shot(void)
{
    hang_up(near);
    hang_up(far);
    start_listening(far);
    open_socket(near);
    dial(near);
    int set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    pick_up(far);
    stay_quiet();
    put(far, 1);
    see_set(set, -1);
}

CASE(a_large_send_that_lets_it_in, THREADED | STAYS_FAST)
{
    connect_with_a_spent_shot();
    struct task *reader = start(far, take_flood);
    flood(near);
    finish(reader);
    prove_accelerated(); /* the other direction's switch may still wait for the sender's lock */
}

CASE(a_large_receive_that_lets_it_in, THREADED | STAYS_FAST)
{
    static char bytes[FLOOD_SIZE];
    char control[64];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control,
                             .msg_flags = -1};

    connect_with_a_spent_shot();
    struct task *writer = start(far, flood);
    RECEIVED(near, bytes, recvmsg(near->fd, &message, MSG_WAITALL));
    SEE(message.msg_controllen);
    SEE(message.msg_flags);
    take(near, 1);
    finish(writer);
}
