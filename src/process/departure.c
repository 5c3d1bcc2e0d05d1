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

/* How long to wait for a peer that loses nothing by our going, and for one that would. */
#define GRACE (250 * MILLISECONDS)
#define DEADLINE (10 * SECONDS)

static bool has_sockets(void)
{
    return socket_first_made() && !thread.locks && !thread.internal && !process_is_borrowed();
}

/* The reset that guards a replay would drop them, and no window has a copy. */
static bool has_unsent_bytes_before_replay(const struct socket *socket)
{
    const struct stream *stream = &socket->stream;

    return stream->out.state == OUT_REPLAYING && kernel_unacknowledged(socket_fd(socket)) >
                                                     stream->tcp_written - stream->peer.tcp_written;
}

/* On shm the window outlives us. With bytes left unread, TCP too would reset and drop the rest. */
static bool needs_peer(struct socket *socket)
{
    return socket->channel &&
           (!socket->channel->shares_memory || has_unsent_bytes_before_replay(socket)) &&
           !path_unread(socket);
}

static bool may_go(struct socket *socket, uint64_t age)
{
    if (socket_fd(socket) < 0 || close_is_exact(socket))
        return true;
    if (age >= TIME_UNTIL_HURRY)
        stream_hurry(&socket->stream, !socket_was_forked(socket));
    if (!socket->managed || (!socket_was_forked(socket) && !needs_peer(socket)))
        return age >= GRACE;
    if (age >= DEADLINE)
        close_give_up(socket);
    return age >= DEADLINE;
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
    return all && (peers_flushed() || age >= GRACE);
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
