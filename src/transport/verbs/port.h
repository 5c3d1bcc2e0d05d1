/* The ports of the devices, and the links on each. All this is the worker thread's. */
#pragma once

#include "adapter/port.h"

struct port {
    struct device *device;
    uint8_t number;
    uint16_t id; /* a new one each time that it comes up */
    struct port_description description;
    struct port_user *users;
    unsigned user_count;
    struct port *prev, *next; /* while it has an address */
};

/* A link's place on a port. It is also the context of the link's queue pair. */
struct port_user {
    struct port *port; /* or NULL */
    struct port_address address;
    bool
        has_been_faster; /* an earlier link to its peer was, so a faster port may reach that peer */
    /* The link must end: its port, address or queue pair has failed, or a faster port is up. */
    void (*on_outdated)(struct port_user *user);
    struct port_user *prev, *next;
};

/* The ports that can be used, from the fastest to the slowest. */
struct port *ports_first(void);

/* Takes in what the port is like now, and ends the links that this outdates. */
void port_update(struct port *port, const struct port_description *now);

/* A user holds the port's device. Joining leaves any earlier port. */
void port_join(struct port_user *user, struct port *port, const struct port_address *address);
void port_leave(struct port_user *user);
