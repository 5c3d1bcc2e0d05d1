/*
 * The steps from which cases are written. Unless it says otherwise, each works on either end.
 * None notes anything that depends on timing or on the size of a buffer.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "rig/puppet.h"

enum {
    ALL_EVENTS =
        POLLIN | POLLPRI | POLLOUT | POLLRDHUP | POLLRDNORM | POLLRDBAND | POLLWRNORM | POLLWRBAND,
    RESET_EVENTS = POLLERR | POLLHUP,
};

/* For a case's own calls, on an end in this process. The macros note a call and keep count. */
char *outgoing(const struct end *end);
uint64_t unread(const struct end *end);
void accept_incoming(struct end *end, const void *bytes, size_t size); /* fails if they are wrong */
long see_sent(struct end *end, const char *call, long result);
long see_peeked(struct end *end, const void *bytes, const char *call, long result);
long see_received(struct end *end, const void *bytes, const char *call, long result);
#define SENT(end, call) see_sent(end, #call, call)
#define PEEKED(end, bytes, call) see_peeked(end, bytes, #call, call)
#define RECEIVED(end, bytes, call) see_received(end, bytes, #call, call)

/* Sending */
void put(struct end *end, long size);     /* all of it, blocking if need be */
void deliver(struct end *end, long size); /* and waits until the peer could read it */
void try_send(struct end *end, long flags);
void fill(struct end *end); /* until the socket stays unwritable */
void flood(struct end *end);
void send_until_error(struct end *end);

/* Receiving */
void take(struct end *end, long size);
void take_unread(struct end *end);
void take_flood(struct end *end);
void take_to_the_end(struct end *end);   /* notes whether it was everything, and how it ended */
void take_what_is_left(struct end *end); /* notes only how it ended */
void take_exactly_or_loudly(struct end *end); /* requires everything and EOF, or ECONNRESET */
void try_receive(struct end *end, long flags);
void receive_blocking(struct end *end);

/* A request and a reply. */
void converse(void);

/* Leaves a half-read message waiting at `end`, and another on its way from there. */
void leave_data_both_ways(struct end *end);

/* Waiting and looking */
void await_arrival(struct end *end);
void await_events(struct end *end, long events); /* all of them at once */
void await_state(struct end *end, long state);   /* of the kernel's socket */
uint64_t readable_bytes(struct end *end);
void see_events(struct end *end);
void see_readable_bytes(struct end *end);
void see_socket_error(struct end *end);

/* Ending and configuring */
void shut(struct end *end, long how);
void hang_up(struct end *end);
void reset(struct end *end);           /* closes with SO_LINGER 0 */
void force_hand_back(struct end *end); /* with a call that changes nothing on TCP */
void set_linger(struct end *end, long seconds);
void set_nonblocking(struct end *end, long on);
void set_option(int fd, int level, int option, int value);
void see_option(int fd, int level, int option);
void set_timeout(int fd, int option, long ms);

/* Signals, in this process. SIGPIPE is caught from the start. */
void catch_signal(int number, int flags);
int signals_caught(int number); /* since it was last asked */
