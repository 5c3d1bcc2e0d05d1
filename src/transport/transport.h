/*
 * What a transport provides. It has three levels:
 *
 *   route    all that it holds for one peer process
 *   link     a few per route: a source of news for many channels, with one descriptor to sleep on
 *   channel  one connection: a backlog to send from and a window to read
 *
 * Each of those structs starts the transport's own, larger one. Unless it says otherwise, an
 * operation runs on the service thread. Those that take a frame return false if it is malformed.
 */
#pragma once

#include "base/frame.h"
#include "base/reason.h"
#include "shunt.h"

struct channel;
struct link;
struct own_fd;
struct route;

struct channel_operations {
    size_t size;

    /* Gets buffers near `node`, and says in `frame` where they are. */
    enum reason (*open)(struct channel *channel, int node, struct frame *frame);
    enum reason (*connect)(struct channel *channel, const struct frame *frame);
    /* Stops sending. True once nothing of ours can still reach the peer's window. */
    bool (*quiesce)(struct channel *channel);
    void (*close)(struct channel *channel);

    /* Under the socket's lock: whether the backlog's memory is out of use until the next send. */
    bool (*is_at_rest)(struct channel *channel);

    /* Optional, and under the socket's lock. `sweep` returns whether it wants to run again. */
    bool (*take_frame)(struct channel *channel, const struct frame *frame);
    bool (*sweep)(struct channel *channel);
    void (*run_short)(struct channel *channel);  /* the backlog could not grow */
    uint64_t (*unsent)(struct channel *channel); /* bytes that wait for room in the window */

    /* Any thread, under the socket's lock. */
    void (*publish)(struct channel *channel); /* the backlog has new bytes */
    const char *(*locate)(struct channel *channel, uint64_t offset, size_t *length);
    void (*credit)(struct channel *channel, uint64_t from, uint64_t consumed);

    /* Any thread, with no lock: have the peer ring the bell for these. Returns the bell's value. */
    uint32_t (*listen)(struct channel *channel, uint32_t wishes);
};

struct link_operations {
    size_t size;

    /* The link becomes ready, or fails, now or later. */
    void (*open)(struct link *link);
    bool (*take_frame)(struct link *link, const struct frame *frame, struct own_fd *passed);
    /* Lets go of the device, once the link has failed. Windows stay readable. */
    void (*stop)(struct link *link);
    void (*close)(struct link *link);

    /* Any thread, with no lock. Optional: false if `drain` would certainly find nothing. */
    bool (*has_news)(struct link *link);

    /* Any thread, under the link's lock, while it is ready. */
    void (*drain)(struct link *link);
    void (*arm)(struct link *link, bool armed); /* whether news makes the doorbell readable */
    void (*acknowledge)(struct link *link);     /* empties the doorbell */
};

struct transport {
    enum shunt_path path;

    /* Whether the window is the sender's own memory: accepted bytes then outlive their sender. */
    bool shares_memory;

    /* Whether this process can use it now. */
    enum reason (*probe)(void);

    size_t route_size;

    /* Optional. */
    enum reason (*open_route)(struct route *route);
    bool (*take_route_frame)(struct route *route, const struct frame *frame, struct own_fd *passed);
    void (*close_route)(struct route *route);

    const struct link_operations *link;
    const struct channel_operations *channel;
};

extern const struct transport shm_transport;
extern const struct transport verbs_transport;
extern const struct transport rsocket_transport;

/* NULL for a number that names none. */
const struct transport *transport_for(unsigned path);
