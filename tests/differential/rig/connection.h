/* Connecting the two ends, and proving which path carries their bytes. */
#pragma once

#include "rig/puppet.h"

enum address_form { IPV4, IPV6, MAPPED };

struct route {
    const char *name;
    enum address_form listen_on, connect_to;
};

/* IPv4, which cases use unless they choose; IPv6; and v4-mapped addresses at one end or both. */
extern const struct route routes[5];

void connection_prepare(void);
void use_route(const struct route *route);

/* The steps, on either end. Opening a socket starts the end's two streams afresh. */
void reserve_port(struct end *end); /* binds `listener` to port 0 */
void start_listening(struct end *end);
void open_socket(struct end *end);
void dial(struct end *end);
void pick_up(struct end *end); /* accepts, and closes the listener */

/* All of them. A connection cannot upgrade before pick_up. */
void connect_ends(struct end *connector);
void connect_accelerated(struct end *connector);

/* In the end's process. On kernel TCP an end counts as upgraded from the start. */
bool is_upgraded(const struct end *end);
void await_upgrade(struct end *end);

/*
 * Waits for the upgrade, reads whatever is unread, then sends a probe each way. Both shunt_query
 * and the kernel's byte counters must put the probes on the expected path.
 */
void prove_accelerated(void);

/* The same for a case that began with it, and must not have been handed back since. */
void prove_still_accelerated(void);

/* The same for the one direction in which `sender` sends. Its peer must have read everything. */
void prove_sending_accelerated(struct end *sender);

bool connection_was_proved(void);
