#include "process/release.h"

#include "socket/background.h"
#include "socket/enter.h"
#include "socket/step.h"
#include "util/clock.h"

/* What a stuck peer still holds after one wait is not worth a wait at each call. */
static PER_PROCESS _Atomic uint64_t paused_until;

static bool holds_anything(void)
{
    return peers_count() || __atomic_load_n(&counters_header()->links, __ATOMIC_RELAXED);
}

bool release_peers(enum reason reason)
{
    if (!holds_anything() || time_until(paused_until) || who_changes() != CALLER_PROGRAM)
        return false;
    background_suspend(true);
    peers_leave(true);
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        socket_lock(socket);
        if (socket->managed)
            socket_step(socket, EVENT_HAND_BACK, .reason = reason);
        socket_unlock(socket);
    }
    for (uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);
         holds_anything() && time_until(deadline);)
        thread_nap(NAP_TIME);
    if (holds_anything())
        paused_until = deadline_after(IDLE_TIME);
    peers_leave(false);
    background_suspend(false);
    return true;
}
