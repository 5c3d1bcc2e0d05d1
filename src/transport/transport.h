/*
 * What a transport provides. It has three levels:
 *
 *   route    all that it holds for one peer process
 *   link     a few per route: it carries many lanes, and gets their events from a context
 *   lane     one connection: a backlog to send from and a window to read
 *
 * Each of those structs starts the transport's own, larger one. Unless it says otherwise, an
 * operation runs on the service thread. Those that take a frame return false if it is malformed.
 */
#pragma once

#include "protocol/delivery.h"
#include "protocol/frame.h"
#include "shunt.h"
#include "transport/context.h"

struct lane;
struct route;

struct lane_operations {
    size_t size;

    /*
     * Gets buffers near `node`, and says in `frame` where they are. After REASON_PENDING, the
     * control channel's `link_changed` says when to try again.
     */
    enum reason (*open)(struct lane *lane, int node, struct frame *frame);

    /* lane_connect has checked the frame's slot. */
    enum reason (*connect)(struct lane *lane, const struct frame *frame);
    /* Stops sending. True once nothing of ours can still reach the peer's window. */
    bool (*quiesce)(struct lane *lane);
    void (*close)(struct lane *lane);

    /* Under the socket's lock: whether the backlog's memory is out of use until the next send. */
    bool (*is_at_rest)(struct lane *lane);

    /* Optional, and under the socket's lock. `sweep` returns whether it wants to run again. */
    bool (*take_frame)(struct lane *lane, const struct frame *frame);
    bool (*sweep)(struct lane *lane);
    void (*resume)(struct lane *lane);            /* memory that it has waited for may be ready */
    void (*run_short)(struct lane *lane);         /* the backlog is full, or cannot grow */
    uint64_t (*unsent)(struct lane *lane);        /* bytes that wait for room in the window */
    enum delivery (*delivery)(struct lane *lane); /* it can tell even after a failure */

    /* Any thread, under the socket's lock. */
    void (*publish)(struct lane *lane); /* the backlog has new bytes */
    const char *(*locate)(struct lane *lane, uint64_t offset, size_t *length);
    void (*credit)(struct lane *lane, uint64_t from, uint64_t consumed);
};

struct link_operations {
    size_t size;

    /* The link becomes ready, or fails, now or later. */
    void (*open)(struct link *link);
    bool (*take_frame)(struct link *link, const struct frame *frame, struct own_fd *passed);
    /*
     * Lets go of the device, once the link has failed. Windows stay readable. If that takes time,
     * it sets the link's `stopping`, and calls link_stopped later.
     */
    void (*stop)(struct link *link);
    void (*close)(struct link *link);

    /* For a link that keeps its own context. */
    struct context_operations context;
};

struct transport {
    enum shunt_path path;

    /* Whether the window is the sender's own memory: accepted bytes then outlive their sender. */
    bool shares_memory;

    /* Whether a link takes so much to make that an idle one stays for minutes. */
    bool keeps_links;

    /*
     * Only for RDMA, on the worker thread: whether this process can use it now. If the process
     * `is_locking_down`, it opens all that it may need later.
     */
    enum reason (*probe)(bool is_locking_down);

    size_t route_size;

    /* Optional. */
    enum reason (*open_route)(struct route *route);
    bool (*take_route_frame)(struct route *route, const struct frame *frame, struct own_fd *passed);
    void (*close_route)(struct route *route);

    const struct link_operations *link;
    const struct lane_operations *lane;
};

extern const struct transport shm_transport;
extern const struct transport verbs_transport;
extern const struct transport rsocket_transport;

/* NULL for a number that names none. */
const struct transport *transport_for(unsigned path);
