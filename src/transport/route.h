/* One transport's state for one peer process, and its links. Only the service thread uses it. */
#pragma once

#include "transport/link.h"

/* The control channel, as a transport sees it. */
struct control {
    /* Any thread may send. `fd` travels with the frame unless it is -1. */
    void (*send)(struct control *control, const struct frame *frame, int fd);
    /* Any thread: whether the peer's kernel has all that was sent, and whether frames wait here. */
    bool (*has_delivered)(struct control *control);
    bool (*has_input)(struct control *control);
    /* A link became ready, got buffers for more lanes, failed or stopped. */
    void (*link_changed)(struct control *control, struct link *link);
    /* While no frame passes: the time by which a peer that lives knows so too. Otherwise 0. */
    _Atomic uint64_t cut;
    struct endpoint local, remote;
    bool shares_network; /* the two ends are in one network namespace */
    bool dialled;        /* the two ends differ in this, which keeps the ids they choose apart */
};

enum {
    LINKS_PER_ROUTE = 4,
    LINKS_KEPT_MAX = 32, /* with the failed ones, which stay until the peer lets go of them */
};

struct route {
    const struct transport *transport;
    struct control *control; /* NULL once the route is closed */
    struct link *links;
    struct link *chosen[LINKS_PER_ROUTE]; /* the working links that this end asked for */
    uint64_t links_asked;
    uint64_t last_link_granted;
    unsigned first_address; /* moves on, or a silent one would take every link's time */
    enum reason failure;    /* why the last link failed, until `retry_at` */
    uint64_t retry_at;
    uint64_t pause; /* it doubles while the fabric keeps failing links */
};

enum reason route_open(const struct transport *transport, struct control *control,
                       struct route **route);

/* Whether it has a link that is to stay, although it would have expired at `deadline`. */
bool route_keeps_link(const struct route *route, uint64_t deadline);

/* Takes in all that has arrived. */
void route_drain(struct route *route);

/* The peer is gone. Nothing it does can reach our memory once the links have stopped. */
void route_fail(struct route *route, enum reason reason);

/* Every link must have lost its last user. The route is freed when all have stopped. */
void route_close(struct route *route);

/*
 * The link for a new connection, which may still be connecting. The connecting end chooses it, and
 * the accepting end finds it by id. Either way the caller must link_open it, and link_leave it.
 */
enum reason route_choose_link(struct route *route, unsigned contexts, struct link **link);
enum reason route_grant_link(struct route *route, uint64_t id, struct link **link);

/* The link that route_choose_link would give, if that is ready and has room; or NULL. */
struct link *route_ready_link(const struct route *route, unsigned contexts);

bool route_take_frame(struct route *route, const struct frame *frame, struct own_fd *passed);

/* The first thread to use a link decides where it is placed. */
void link_open(struct link *link, unsigned thread_number, int node);
void link_leave(struct link *link);

/* For transports. link_send fills in the frame's path and id. */
void link_send(struct link *link, struct frame *frame, int fd);
void link_ready(struct link *link);
void link_fail(struct link *link, enum reason reason);
bool link_was_failed_by_fabric(const struct link *link);
void link_stopped(struct link *link);
void link_announce(struct link *link); /* calls `link_changed` */
