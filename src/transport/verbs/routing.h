/* Asks the kernel's tables of routes and neighbours. None of this waits for the network. */
#pragma once

#include "util/address.h"

struct flow {
    unsigned interface;
    struct endpoint source;
    struct endpoint destination;
};

/* Whether a route leads through the interface. These two say yes if they cannot find out. */
bool routing_reaches(const struct flow *flow);
bool routing_knows_next_hop(const struct flow *flow);

/* Sets the kernel to find the next hop's Ethernet address. False if that could not be done. */
bool routing_seek_next_hop(const struct flow *flow);

/* The largest IP packet that the interface and the route allow, or UINT_MAX if that is unknown. */
unsigned routing_mtu(const struct flow *flow);
