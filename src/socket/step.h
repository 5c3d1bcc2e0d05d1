/*
 * Runs a socket's state machine: shows it the kernel and the lane, and carries out its actions.
 * All under the socket's lock.
 */
#pragma once

#include "connection/step.h"
#include "socket/socket.h"

/* socket_step(socket, EVENT_TCP_ONLY, .reason = REASON_RULE) */
#define socket_step(socket, ...) socket_take_event(socket, &(struct event){.type = __VA_ARGS__})

void socket_take_event(struct socket *socket, const struct event *event);

/* Does whatever has become possible, if the socket is managed. */
void socket_update(struct socket *socket);

/* The actions that call into src/peer, which the service thread carries out from its timer. */
struct peer_work {
    bool release;
    enum reason reason;
    bool search;
};

struct peer_work socket_run_timer(struct socket *socket);

INLINE void socket_arm_timer(struct socket *socket)
{
    if (likely(socket->has_timer) || !socket->managed)
        return;
    socket->has_timer = true;
    task_schedule(&socket->owner.task, DELAY_1_S);
}

/* The program has shown that Shunt is where it looks, for now. */
INLINE void socket_note_look(struct socket *socket)
{
    socket->looks++;
    socket->refused_at = 0;
    socket_arm_timer(socket);
}

/* Hands back for an exit that `began`, and returns whether the process need wait no longer. */
bool socket_may_exit(struct socket *socket, uint64_t began);

/* The same after EVENT_CLOSE. Unless the socket is parked, nobody will see to it afterwards. */
bool socket_may_return_from_close(struct socket *socket, uint64_t began);

/*
 * Around a poll that goes to the kernel without the socket's lock: while it is held, the upgrade
 * waits. False, and no hold, if the socket is managed already.
 */
void socket_end_kernel_poll(struct socket *socket);

INLINE bool socket_begin_kernel_poll(struct socket *socket)
{
    socket->kernel_pollers++;
    if (likely(!atomic_load(&socket->managed)))
        return true;
    socket_end_kernel_poll(socket);
    return false;
}
