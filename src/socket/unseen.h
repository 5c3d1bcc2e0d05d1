/*
 * A program may wait for a socket, or read it, by calls that Shunt cannot see, and the kernel's
 * socket would never wake it. So where Shunt knows of no waiter, bytes that lie unread for a second
 * send the connection back to TCP, as does room that a refused sender does not come back for. If
 * the program then reacts at once, it was probably waiting there, and the pause before the next
 * upgrade grows eightfold each time. Under the socket's lock.
 */
#pragma once

#include "socket/socket.h"

INLINE void unseen_schedule(struct socket *socket)
{
    if (likely(socket->unseen.is_scheduled) || !socket->managed)
        return;
    socket->unseen.is_scheduled = true;
    task_schedule(&socket->owner.task, DELAY_1_S);
}

/* The program has shown that Shunt is where it looks, for now. */
INLINE void unseen_note_look(struct socket *socket)
{
    socket->unseen.stalled_since = socket->unseen.refused_at = 0;
    unseen_schedule(socket);
}

/* A send has found no room. */
void unseen_note_refusal(struct socket *socket);

/* Before the window is read during such a hand-back, since the replay may have been read too. */
void unseen_check_reads(struct socket *socket);

/* After each tick's step, and before the lane is released. */
void unseen_review(struct socket *socket);
