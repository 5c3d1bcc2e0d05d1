#include "process/departure.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/real.h"
#include "process/lifecycle.h"
#include "process/open_files.h"
#include "socket/close.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/path.h"
#include "socket/quest.h"

#define TIME_UNTIL_HURRY (50 * MILLISECONDS)

/* A peer that has not answered by then is stopped. On shm it loses nothing by our going. */
#define GRACE_ON_SHM (250 * MILLISECONDS)
#define DEADLINE (10 * SECONDS)

static bool has_sockets(void)
{
    return socket_first_made() && !thread.locks && !thread.internal && !process_is_borrowed();
}

static bool may_go(struct socket *socket, uint64_t age)
{
    if (socket_fd(socket) < 0 || close_is_exact(socket))
        return true;
    if (age >= TIME_UNTIL_HURRY)
        stream_hurry(&socket->stream);
    if (!socket->managed || (!socket_was_forked(socket) && socket->channel &&
                             socket->channel->shares_memory))
        return age >= GRACE_ON_SHM;
    if (age < DEADLINE)
        return false;
    /* Another holder would carry on in a stream with a piece missing. */
    if (socket_was_forked(socket)) {
        stream_cut(&socket->stream, REASON_PEER_DIED, ECONNRESET);
        path_leave(socket, REASON_ENDED);
    }
    return true;
}

static bool all_may_go(uint64_t age)
{
    bool all = true;

    for (struct socket *socket = socket_first_made(); socket; socket = socket->next_made) {
        socket_lock(socket);
        if (socket->phase == PHASE_CONNECTED) {
            if (!socket->stream.in.leaving)
                path_leave(socket, REASON_ENDED);
            all &= may_go(socket, age);
        }
        socket_unlock(socket);
    }
    return all && (peers_flushed() || age >= GRACE_ON_SHM);
}

static void hand_back_all(void)
{
    uint64_t start = clock_now();

    quest_suspend(true);
    for (uint64_t age = 0; !all_may_go(age); age = clock_now() - start)
        thread_nap(min_u64(50 * MICROSECONDS + age / 4, 20 * MILLISECONDS));
}

void departure_exit(void)
{
    if (has_sockets())
        hand_back_all();
}

static void evict_if_it_survives(int fd)
{
    if (sys(SYS_fcntl, fd, F_GETFD) == 0 && kernel_is_tcp(fd) &&
        sys_get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0)
        holders_evict(fd, REASON_EXEC);
}

void departure_begin_exec(void)
{
    if (descriptor_end() && !thread.locks)
        open_files_each(evict_if_it_survives);
    departure_exit();
}

void departure_cancel(void)
{
    if (has_sockets())
        quest_suspend(false);
}

void departure_begin_daemon(void)
{
    lifecycle_share();
    departure_exit();
}
