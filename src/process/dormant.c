#include "process/dormant.h"

#include <sys/select.h>

#include "process/exit.h"
#include "process/release.h"
#include "process/rings.h"
#include "runtime/counters_file.h"
#include "runtime/log.h"
#include "runtime/real.h"
#include "socket/background.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "socket/step.h"

/* No close is seen, but socket() sets the entry of each number that it gives out. */
static _Atomic bool is_tcp_socket[FD_SETSIZE];

/* The thread that has yet to close Shunt's descriptors. */
static PER_PROCESS struct thread *_Atomic closer;

void dormant_note_socket(int fd, bool is_tcp)
{
    if ((unsigned)fd < FD_SETSIZE)
        store_relaxed(&is_tcp_socket[fd], is_tcp);
}

void dormant_note_connection(int fd)
{
    if ((unsigned)fd < FD_SETSIZE && load_relaxed(&is_tcp_socket[fd]))
        counter_add(closed_by_reason[process.dormant], 1);
}

void dormant_from_the_start(enum reason reason)
{
    process.dormant = reason;
    settings.estimate = false;
    if (reason != REASON_DISABLED)
        counters_prepare();
}

/* No thread will be left to finish closing them. */
static void abandon_parked_sockets(void)
{
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        socket_lock(socket);
        if (own_is_open(&socket->parked)) {
            socket_step(socket, EVENT_ABANDON);
            close_parked(socket);
        }
        socket_unlock(socket);
    }
}

static void untrack_sockets(enum reason reason)
{
    background_stay_on_tcp(reason);
    for (int fd = 0; fd < descriptor_end(); fd++) {
        dormant_note_socket(fd, socket_peek(fd) || descriptor_is(fd, DESCRIPTOR_INHERITED));
        socket_untrack(fd, reason);
        ring_forget(fd);
    }
}

void dormant_enter(enum reason reason)
{
    if (process.dormant || who_changes() != CALLER_PROGRAM)
        return;
    log_info("every connection stays on TCP: %s", reason_meaning(reason));
    if (all_sockets.made)
        counters_prepare();
    untrack_sockets(reason);
    exit_hand_back();
    abandon_parked_sockets();
    release_peers(reason);
    log_flush();
    settings.log = LOG_LEVEL_OFF;
    settings.estimate = false;
    closer = &thread;
    process.dormant = reason;
    service_wake();
    threads_await_end();
    descriptor_set(counters_file_number(), NULL); /* `shunt stat` finds them by it */
    own_close_all();
    descriptors_forget_all();
    closer = NULL;
}

void dormant_await_closing(void)
{
    while (closer && closer != &thread)
        thread_nap(NAP_TIME);
}
