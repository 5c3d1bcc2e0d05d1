/* Sockets that change hands: passed with SCM_RIGHTS, or held while the user changes. */
#include "rig/rig.h"

static void pass_descriptor(int channel, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    SEE(sendmsg(channel, &message, 0));
}

static int receive_descriptor(int channel)
{
    int fd;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    REQUIRE(recvmsg(channel, &message, 0) == 1 && message.msg_controllen > 0);
    memcpy(&fd, control + CMSG_LEN(0), sizeof fd);
    return fd;
}

static int channel[2];

static void serve_what_is_passed(struct end *end)
{
    int fd = receive_descriptor(channel[1]);

    meet();
    end->fd = fd;
    take_unread(end);
    put(end, 700);
    hang_up(end);
}

CASE(passed_to_another_process, UNCONNECTED | NO_LEAKS)
{
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
    struct task *child = start_child(serve_what_is_passed);
    connect_accelerated(near);
    leave_data_both_ways(near);
    pass_descriptor(channel[0], near->fd);
    hang_up(near);
    meet();
    finish(child);
    take_to_the_end(far);
}

CASE(passed_to_its_own_process, NO_LEAKS)
{
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
    deliver(far, 5000);
    pass_descriptor(channel[0], near->fd);
    take(near, 1000);
    put(near, 300);
    int original = near->fd;
    near->fd = receive_descriptor(channel[1]);
    take(near, 1000);
    put(near, 700);
    close(original);
    converse();
}

static void drop_privileges(struct end *end)
{
    enum { NOBODY = 65534 };

    (void)end;
    if (setuid(NOBODY) < 0)
        skip("only root can change its user");
}

CASE(setuid_keeps_it_working, PLAIN)
{
    deliver(far, 100);
    drop_privileges(near);
    converse();
    if (surroundings.transport == SHUNT_PATH_SHM)
        prove_still_accelerated();
    put(near, 1000);
    hang_up(near);
    take_to_the_end(far);
}

CASE(setuid_before_accept_is_no_obstacle, UNCONNECTED)
{
    start_listening(far);
    at(far, drop_privileges);
    open_socket(near);
    dial(near);
    pick_up(far);
    prove_accelerated();
}
