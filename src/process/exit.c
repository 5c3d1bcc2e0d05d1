#include "process/exit.h"

#include "process/inherit.h"
#include "process/lifecycle.h"
#include "runtime/real.h"
#include "runtime/reporter.h"
#include "socket/account.h"
#include "socket/background.h"
#include "socket/step.h"
#include "util/clock.h"

static bool has_sockets(void)
{
    return all_sockets.made && !process.dormant && !thread.locks && !thread.internal &&
           !process_is_vfork_child();
}

static bool may_exit(uint64_t began)
{
    bool all = true;

    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        socket_lock(socket);
        if (socket->phase == PHASE_CONNECTED)
            all &= socket_may_exit(socket, began);
        socket_unlock(socket);
    }
    return all && (peers_flushed() || !time_until(began + ANSWER_TIME));
}

void exit_hand_back(void)
{
    if (!has_sockets())
        return;
    background_suspend(true);
    for (uint64_t began = clock_now(); !may_exit(began);)
        call_nap(nap_after(began));
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        socket_lock(socket);
        if (socket->descriptor.aliases)
            account_note_ending(socket);
        socket_unlock(socket);
    }
    peers_remove_files();
    reporter_note_ending(true);
}

void exit_begin_exec(const struct program *program)
{
    inherit_before_exec(program);
    exit_hand_back();
}

void exit_cancel(void)
{
    if (!has_sockets())
        return;
    reporter_note_ending(false);
    background_suspend(false);
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        socket_lock(socket);
        if (socket->connection.close.state == CLOSE_EXITING)
            socket_step(socket, EVENT_RESUME);
        socket_unlock(socket);
    }
}

void exit_begin_daemon(void)
{
    lifecycle_share();
    exit_hand_back();
}
