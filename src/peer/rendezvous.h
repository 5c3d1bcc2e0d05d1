/*
 * Introduces the two processes of a connection. The connecting end waits at a mailbox named after
 * the connection, the accepting end sends a hello there, and the connecting end dials it back.
 * So nothing is ever sent to a server's port, and the right one of many workers is found.
 */
#pragma once

#include "peer/search.h"

/* The connecting end. It does nothing while too many mailboxes are open, so call it again. */
enum reason rendezvous_wait(struct search *search);

/* The accepting end: sends one hello. */
enum reason rendezvous_call(struct search *search);

void rendezvous_leave(struct search *search);
