/* Keeps a connection's record true, and tells its story in the log. Under the socket's lock. */
#pragma once

#include "runtime/log.h"
#include "socket/socket.h"

/* `remote` is the other end's address if the program's call has shown it, or NULL. */
void account_open(struct socket *socket, const struct sockaddr *remote);
/* The reason as users are told it. */
enum reason account_explain(enum reason reason);

/* Before the kernel's socket goes: finds the reason for one on which no call was seen. */
void account_note_ending(struct socket *socket);

void account_close(struct socket *socket);

/* After a step. */
void account_update(struct socket *socket);

/* A replay has taken `size` bytes, which were counted on the lane, over TCP. */
void account_sent_again(struct socket *socket, uint64_t size);

/* With SHUNT_ESTIMATE: what would become of a connection that has qualified. */
enum reason account_estimate(struct socket *socket);

/* Asks the kernel, unless the record has them. False while it is not connected. */
bool account_learn_addresses(struct socket *socket);

/* Writes a line that begins with the connection's addresses. */
__attribute__((format(printf, 3, 4))) void account_log(struct socket *socket, enum log_level level,
                                                       const char *format, ...);
