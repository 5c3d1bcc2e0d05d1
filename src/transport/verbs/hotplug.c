#include "transport/verbs/hotplug.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "runtime/real.h"
#include "runtime/service.h"

enum { FROM_KERNEL = 1, EVENTS_AT_ONCE = 16 };

static PER_PROCESS struct {
    struct own_fd socket;
    struct job *job;
} hotplug;

/* An event begins with its action and a path in sysfs. ENOBUFS means that some were lost. */
static void take_events(struct own_fd *socket)
{
    for (int count = 0; count < EVENTS_AT_ONCE; count++) {
        char text[512] = "";
        long size = sys(SYS_recvfrom, own_fd(socket), text, sizeof text - 1, MSG_DONTWAIT);

        if (size == -ENOBUFS || strstr(text, "/infiniband"))
            job_submit(hotplug.job);
        if (size < 0)
            return;
    }
}

enum reason hotplug_watch(struct job *job)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = FROM_KERNEL};

    if (own_is_open(&hotplug.socket))
        return REASON_NONE;
    hotplug.job = job;

    long error = own_adopt(&hotplug.socket, sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC,
                                                NETLINK_KOBJECT_UEVENT));
    if (!error)
        error = sys(SYS_bind, own_fd(&hotplug.socket), &address, sizeof address);
    if (!error)
        error = service_watch(&hotplug.socket, EPOLLIN, take_events);
    if (error)
        own_close(&hotplug.socket);
    /* A sandbox may forbid this socket, which is no reason to do without RDMA. */
    return error == -EMFILE ? REASON_NO_DESCRIPTORS : REASON_NONE;
}
