#include "process/inherit.h"

#include <fcntl.h>
#include <unistd.h>

#include "process/lifecycle.h"
#include "runtime/open_files.h"
#include "runtime/real.h"
#include "socket/enter.h"
#include "socket/holders.h"
#include "socket/kernel.h"

struct heir {
    const struct program *program;
    bool replaces_owner; /* this process's fast path ends as the program starts */
    bool is_judged;      /* that reads files, so it waits for the first connection */
    bool lacks_shunt;
};

static bool holds_sockets(void)
{
    for (int fd = 0; fd < descriptor_end(); fd++)
        if (socket_peek(fd) || descriptor_is(fd, DESCRIPTOR_INHERITED))
            return true;
    return false;
}

static void hand_back(int fd)
{
    if (socket_peek(fd) && who_changes() == CALLER_PROGRAM)
        socket_hand_back(fd, REASON_EXEC);
    else
        holders_ask_for_tcp(fd, REASON_EXEC);
}

/* stdio reaches its three descriptors unseen, and an owner that has gone cannot be asked. */
static bool must_hand_back(struct heir *heir, int fd)
{
    const struct socket *socket = socket_peek(fd);

    if (fd <= STDERR_FILENO || (heir->replaces_owner && socket && socket->managed))
        return true;
    if (!heir->is_judged)
        heir->lacks_shunt = program_lacks_shunt(heir->program);
    heir->is_judged = true;
    return heir->lacks_shunt;
}

static void pass_on(int fd, void *heir)
{
    if (sys(SYS_fcntl, fd, F_GETFD) != 0 || !kernel_is_connection(fd))
        return;
    lifecycle_share();
    if (must_hand_back(heir, fd))
        hand_back(fd);
}

/* The table is not true of a vfork child, so the kernel says which descriptors there are. */
static void pass_all_on(const struct program *program, bool is_exec)
{
    if (!thread.locks && holds_sockets())
        open_files_each(pass_on,
                        &(struct heir){.program = program,
                                       .replaces_owner = is_exec && !process_is_vfork_child()});
}

void inherit_before_exec(const struct program *program)
{
    pass_all_on(program, true);
}

void inherit_before_spawn(const struct program *program)
{
    pass_all_on(program, false);
}

static void ask_for_tcp_if_connection(int fd, void *unused)
{
    (void)unused;
    if (kernel_is_connection(fd))
        holders_ask_for_tcp(fd, REASON_EXEC);
}

void inherit_hand_back_all(void)
{
    open_files_each(ask_for_tcp_if_connection, NULL);
}
