/*
 * The way into the state machine. It makes no system call, takes no lock, allocates nothing and
 * reads no clock, so that tests/simulation can drive it as src/socket does:
 *
 *     do {
 *         view = look at the kernel, the lane and the clock;
 *         connection_step(connection, &event, &view, &actions);
 *         event = carry out the actions, in order;
 *     } while (the last action had a result);
 */
#pragma once

#include "connection/connection.h"
#include "protocol/delivery.h"

enum event_type {
    EVENT_NONE, /* the view may have changed, or a timer has run out */

    /* The program's calls. */
    EVENT_CONNECTED, /* it qualifies after `count` calls, unless `reason` keeps it on TCP; calls
                        wait for the upgrade until `time` */
    EVENT_POSTPONED, /* it qualifies `count` postponements later, or for `reason` at its next call
                      */
    EVENT_EARLY_SEARCH,  /* the caller starts one, although it has not qualified */
    EVENT_QUALIFIED,     /* `reason`, if there is no service thread to search with */
    EVENT_LARGE_SEND,    /* see connection_should_limit_unsent */
    EVENT_SHUTDOWN,      /* of `directions`; `done` if the kernel has been told */
    EVENT_TCP_ONLY,      /* `reason` keeps it on TCP for good */
    EVENT_HAND_BACK_NOW, /* the same, and the kernel's socket is needed as soon as can be */
    EVENT_EXIT,
    EVENT_CLOSE,        /* with SO_LINGER as in `linger` */
    EVENT_RESUME,       /* the exit or the close has come to nothing */
    EVENT_ABORT,        /* it is to be reset, whoever else holds it */
    EVENT_ABANDON,      /* the kernel's socket is closed now, ready or not; `reason` if unseen */
    EVENT_DISCONNECTED, /* the socket may be connected anew */
    EVENT_TCP_ERROR,    /* a call took `error` from the kernel; `done` if it returns it */

    /* From the peer and the lane. */
    EVENT_SEARCH_RESULT, /* `reason` is REASON_UPGRADING, or why the search failed; `done` if it
                          looked for a peer whose control channel it has lost */
    EVENT_SUSPICION,     /* the search goes on, but will most likely fail for `reason` */
    EVENT_PAIRED,        /* there is a lane; `reason`, if this end cannot use it; `tentative` until
                            the peer's FRAME_LANE shows that it holds the other end */
    EVENT_FRAME,
    EVENT_PEER_LOST,     /* after the last of its frames */
    EVENT_HAND_BACK,     /* `reason` hands both directions back, but it may upgrade again */
    EVENT_WINDOW_FAILED, /* it cannot be read any more, for `reason` */

    /* The results of actions. */
    EVENT_COUNTED,  /* the kernel counts `count` bytes in `directions`; `done` if that has ended */
    EVENT_REPLAYED, /* `count` bytes, and then `error` if not all */
    EVENT_SKIPPED,  /* `count` bytes */
    EVENT_ERROR_TAKEN, /* `error`, or 0 if a call had taken it */
    EVENT_REFILLED,    /* `done` unless it failed */
};

enum linger_mode { LINGER_OFF, LINGER_RESET, LINGER_WAIT };

struct event {
    enum event_type type;
    enum reason reason;
    unsigned directions;
    bool done;
    bool tentative;
    int error;
    enum linger_mode linger;
    enum peer_loss loss;
    uint64_t count;
    uint64_t time;
    const struct frame *frame;
};

enum tcp_phase { TCP_PHASE_CONNECTING, TCP_PHASE_OPEN, TCP_PHASE_OVER };

/* The world outside the connection. Whoever fills it in must look in this order. */
struct view {
    uint64_t now;
    bool is_timer;         /* this is the service thread, which alone may search and release */
    bool shared;           /* other processes may hold the socket */
    unsigned in_kernel;    /* directions on which a thread may be asleep in the kernel */
    bool lane_in_use;      /* by a thread that waits */
    bool is_watched;       /* for bytes, by a thread or an epoll set that Shunt knows of */
    unsigned looks;        /* how often the program has waited or asked for bytes through Shunt */
    bool was_refused;      /* its last send found no room, and it has not waited since */
    enum tcp_phase phase;  /* only for the timer in DISCOVERY_DUE; open in one direction is open */
    unsigned poll;         /* what the kernel's socket reports */
    uint64_t unread;       /* in the kernel's socket */
    bool timed_out;        /* it has ended while the peer's host was not answering */
    enum reason trouble;   /* the lane's, like all below */
    uint64_t cut;          /* while the control channel is: when a peer that lives knows so too */
    bool outlives_sender;  /* a window stays whole when its sender dies, and has a mark */
    bool frames_delivered; /* on RDMA: the peer's kernel has every frame that was sent to it */
    uint64_t peer_mark;    /* see protocol/mark.h */
    uint64_t accepted;     /* the backlog's end */
    uint64_t unsent;       /* of those, the bytes that are held up or wait for the reader */
    uint64_t credited;
    uint64_t landed;
    enum delivery delivery;
    bool writable;       /* the backlog has room enough for poll */
    bool costly_replay;  /* so much is uncredited that the reader is worth waiting for */
    bool frames_waiting; /* on RDMA: frames may have arrived that no step has taken yet */
};

enum action_type {
    ACTION_SEND_FRAME,
    ACTION_SET_MARK,       /* to `value` */
    ACTION_RESET_ON_CLOSE, /* while `value` is 1, closing the kernel's socket resets it */
    ACTION_CREDIT,         /* the window, up to `value` */
    ACTION_PUSH,           /* send what Nagle's rule or a cork holds back */
    ACTION_MAKE_ROOM,    /* for `value` more bytes in the kernel's receive buffer, if it may grow */
    ACTION_LIMIT_UNSENT, /* while `value` is 1, the kernel takes little that it cannot yet send */
    ACTION_LISTEN,       /* have the lane's next bytes start the timer */
    ACTION_RAISE_EDGE,   /* on the kernel's socket, if it has room */
    ACTION_SEARCH,       /* for the other end */
    ACTION_RELEASE,      /* the search and the lane; `value` is the reason */
    ACTION_NOTE_UPGRADE,
    ACTION_NOTE_HAND_BACK,

    /* These change the view, so EVENT_NONE must follow. */
    ACTION_SHUTDOWN,     /* of the directions in `value` */
    ACTION_RESET,        /* `value` is 1 if that is Shunt's own doing */
    ACTION_MARK_LEAVING, /* ACTION_SET_MARK, which the peer's next send must notice */

    /* These have a result. One of them is always the last of its step. */
    ACTION_COUNT,      /* the direction in `value` */
    ACTION_REPLAY,     /* the backlog, from `send.replayed` to `send.end` */
    ACTION_SKIP,       /* discard `value` bytes from TCP */
    ACTION_TAKE_ERROR, /* from the kernel's socket */
    ACTION_REFILL,
};

/*
 * The kernel's socket is to hold all that is left to read, and then its end: the bytes on TCP from
 * before the switch, the window's, and those on TCP that follow the duplicates.
 */
struct refill {
    uint64_t duplicates;
    bool ends_in_reset;
};

struct action {
    enum action_type type;
    union {
        uint64_t value;
        struct frame frame;
        struct refill refill;
    };
};

enum { ACTIONS_MAX = 20 };

struct actions {
    uint64_t timer; /* when the service thread must step at the latest, or FOREVER */
    unsigned count;
    struct action list[ACTIONS_MAX];
};

void connection_step(struct connection *c, const struct event *event, const struct view *view,
                     struct actions *actions);

/* What poll reports, but for the bytes in the window and the room in the backlog. */
unsigned connection_poll(const struct connection *c, const struct view *view);

/* The bytes that a receive could return now, given those in the kernel's socket. */
uint64_t connection_unread(const struct connection *c, uint64_t in_kernel);

/* Whether EVENT_PAIRED without a reason is allowed. */
bool connection_wants_lane(const struct connection *c);

/* Whether shutdown can go straight to the kernel. */
bool connection_shuts_at_once(const struct connection *c, unsigned directions);

/* After a close: whether the peer would get the whole stream if this process were killed now. */
bool connection_survives_death(const struct connection *c, const struct view *view);

/*
 * After an exit or a close: whether the kernel's socket may go now, with nobody left to see to it.
 * A caller that `is_polite` also waits for the peer's answer, but must not stay so for long.
 */
bool connection_may_leave(const struct connection *c, const struct view *view, bool is_polite);
