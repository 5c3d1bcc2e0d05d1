/* Calls that are under way at the moment of the upgrade. */
#include "rig/rig.h"

static int set;

/* A one-shot registration holds up the upgrade until it is armed again. */
static void connect_with_a_spent_shot(void)
{
    hang_up(near);
    hang_up(far);
    start_listening(far);
    open_socket(near);
    dial(near);
    set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    pick_up(far);
    stay_quiet();
    put(far, 1);
    see_set(set, -1);
}

static void arm_again(void)
{
    MUST(epoll_ctl(set, EPOLL_CTL_MOD, near->fd, &(struct epoll_event){.events = EPOLLONESHOT}));
}

CASE(during_a_large_send, THREADED | STAYS_FAST)
{
    connect_with_a_spent_shot();
    struct task *writer = blocked(start(near, flood));
    arm_again();
    take_flood(far);
    finish(writer);
    prove_accelerated();
}

static void receive_flood_at_once(struct end *end)
{
    static char bytes[FLOOD_SIZE];
    char control[64];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control,
                             .msg_flags = -1};

    RECEIVED(end, bytes, recvmsg(end->fd, &message, MSG_WAITALL));
    SEE(message.msg_controllen);
    SEE(message.msg_flags);
}

CASE(during_a_large_receive, THREADED | STAYS_FAST)
{
    connect_with_a_spent_shot();
    struct task *reader = blocked(start(near, receive_flood_at_once));
    arm_again();
    flood(far);
    finish(reader);
    take(near, 1);
    prove_accelerated();
}
