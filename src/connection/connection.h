/*
 * The state of one end of a TCP connection: finding the other end, moving each direction onto a
 * lane and back, and closing. docs/architecture.md draws the four machines.
 *
 * Only connection_step changes a state. The steady data path needs just the counters, through the
 * inline functions here. The socket's lock guards everything; atomics may also be read without it.
 *
 * Offsets in a window count from that direction's switch. `tcp_bytes` counts as the kernel does, so
 * it includes replays.
 */
#pragma once

#include <poll.h>

#include "protocol/frame.h"
#include "protocol/limits.h"
#include "stats/reason.h"
#include "util/clock.h"

#define READABLE (POLLIN | POLLRDNORM)
#define WRITABLE (POLLOUT | POLLWRNORM)

/* A call of this size qualifies at once, and while an upgrade is near none moves more on TCP. */
#define LARGE_TRANSFER (256 * KIB)

enum discovery_state {
    DISCOVERY_IDLE,      /* more traffic starts a search */
    DISCOVERY_DUE,       /* the service thread is to start a search */
    DISCOVERY_SEARCHING, /* for the other end, or for a link to it */
    DISCOVERY_WAITING,   /* more traffic, or the other end, starts the next search */
    DISCOVERY_PAIRED,    /* it has a lane */
    DISCOVERY_STOPPING,  /* the service thread is to release the search and the lane */
    DISCOVERY_GIVEN_UP,
};

enum send_state {
    SEND_TCP,
    SEND_OFFERED,   /* still on TCP, but the peer is ready to read the window */
    SEND_FAST,      /* bytes go to the backlog */
    SEND_ENDING,    /* the stream has ended, and the reader has a moment to empty the backlog */
    SEND_STOPPING,  /* the start of the replay is being worked out */
    SEND_REPLAYING, /* new bytes and FIN wait for the replay */
    SEND_BACK,      /* on TCP for as long as this lane lasts */
    SEND_RESET,
};

enum receive_state {
    RECEIVE_TCP,
    RECEIVE_BACK,     /* on TCP for as long as this lane lasts */
    RECEIVE_OFFERING, /* on TCP, but the peer may have switched, so an EOF there proves nothing */
    RECEIVE_FAST,     /* TCP up to `switch_at`, then the window */
    RECEIVE_DRAINING, /* the peer has handed back: the window, while its copy on TCP is skipped */
    RECEIVE_RESET,    /* what had arrived, then `reset.error` */
};

/* Each of the middle four outranks those before it. */
enum close_state {
    CLOSE_OPEN,
    CLOSE_EXITING,      /* the process is about to exit or exec */
    CLOSE_HANDING_BACK, /* something needs the kernel's socket to be the whole truth */
    CLOSE_FINISHING,    /* the program has closed it, and the peer is still owed something */
    CLOSE_ABORTING,     /* the same, but it ends with a reset */
    CLOSE_CLOSED,       /* the kernel's socket may be closed */
};

/* How far a sender has come with its replay, as both ends know it. */
enum replay_stage {
    REPLAY_DONE, /* all of it, if there was any, is with the sender's kernel */
    REPLAY_OWED,
    REPLAY_STUCK, /* and the sender waits for that, so the reader is asked to make room */
};

enum unseen_state {
    UNSEEN_NOTHING,
    UNSEEN_SUSPECTED, /* it has handed back, since bytes or room lay unused */
    UNSEEN_JUDGED,
};

enum history { NEVER_UPGRADED, UPGRADED_EARLIER, UPGRADED_ON_LAST_LANE };

struct connection {
    struct {
        enum send_state state;
        enum replay_stage replay;
        uint64_t tcp_bytes;
        _Atomic uint64_t credited; /* the lane's, checked and never falling */
        uint64_t replayed;         /* how far the replay has come ... */
        uint64_t end;              /* ... and where it ends */
        uint64_t peer_consumed;    /* as the peer last said in a frame */
        uint64_t tcp_bytes_known;  /* at the last start or end of a replay */
        uint64_t replay_at;        /* in SEND_ENDING, at the latest */
        uint64_t mark;             /* see protocol/mark.h */
        bool tentative;            /* the offer is, so only a reset makes the sender's death loud */
        bool resets_on_close;      /* closing the kernel's socket would reset it */
    } send;

    struct {
        enum receive_state state;
        enum replay_stage replay;
        uint64_t tcp_bytes;
        uint64_t switch_at;
        _Atomic uint64_t consumed;
        uint64_t landed;      /* the lane's, checked and never falling */
        uint64_t replay_from; /* the window offset of the TCP byte after `switch_at` */
        uint64_t replay_end;
        uint64_t replay_due; /* from a sender that is running */
        uint64_t credited;   /* in RECEIVE_BACK, where `consumed` stands still */
        uint64_t last;       /* where the peer's stream ends, once it has said so ... */
        unsigned then_back;  /* ... and the directions to hand back there */
        uint64_t skip_at;    /* when a replay that is still stuck is skipped ahead of the program */
        uint64_t leave_at;   /* when a reader that is leaving has waited for a frame on its way */
        bool window_closed;  /* no more of it can be read */
        bool is_stuck_again; /* the peer has said that it finds both replays stuck */
        bool has_made_room;  /* in the kernel's buffer */
        bool sender_is_stopping; /* see departure.c */
    } receive;

    /* See activity.c. */
    struct {
        bool is_active; /* on RDMA: used lately. Otherwise each call must be followed by a step */
        uint64_t traffic, used_at;        /* the bytes in both directions, and when that changed */
        uint64_t progress, stalled_since; /* the same for a sender that waits; or 0 */
        uint64_t told;                    /* how much the peer knows to be consumed */
    } activity;

    /* See unseen.c. */
    struct {
        enum unseen_state state;
        unsigned reactions; /* hand-backs in a row after which the program moved at once */
        uint64_t progress;  /* the program's, at the last look */
        uint64_t due;       /* of the hand-back, and then of the verdict; or 0 */
    } unseen;

    /* The first three are sets of this end's directions. */
    struct {
        unsigned wanted;
        unsigned announced;
        unsigned by_peer;
        enum reason reason;
        bool peer_gone;
        uint64_t explanation_due; /* for an event on TCP that no frame has accounted for */
        uint64_t ending_due;      /* the same while the control channel is cut, for an ending ... */
        uint64_t bytes_due;       /* ... and for bytes */
    } hand_back;

    struct {
        enum discovery_state state;
        enum history history;
        unsigned uncounted; /* directions on which another process may have moved bytes */
        unsigned idle_attempts;
        uint64_t calls, next_calls; /* traffic so far, and how much starts the next search */
        uint64_t bytes, next_bytes;
        uint64_t retry_at;
        uint64_t retry_pause;
        uint64_t wait_until;  /* calls wait for the upgrade until then: SHUNT_WAIT_MS */
        uint64_t limit_until; /* of ACTION_LIMIT_UNSENT; FOREVER once it has been lifted */
        uint64_t answer_due;  /* while the lane is to a peer that may not hold the other end */
    } discovery;

    struct {
        enum close_state state;
        unsigned shut_wanted; /* directions that the program has shut down ... */
        unsigned shut_done;   /* ... and those that the kernel knows of */
        uint64_t fin_at;
        uint64_t began;
        uint64_t deadlock_at;
        bool lingers;      /* the program waits in close */
        bool is_abandoned; /* the kernel's socket is closed, ready or not */
    } close;

    struct {
        int error;          /* still to be reported, or 0 */
        bool incomplete;    /* bytes were lost, so a reader gets the error even if a writer has */
        bool done;          /* the kernel's socket has been reset */
        uint64_t due_at;    /* the peer's reset waits until then for its last bytes ... */
        uint64_t due_after; /* ... which end here */
    } reset;

    enum reason reason;   /* why it is on TCP */
    enum reason tcp_only; /* why it stays there */
};

INLINE bool connection_has_lane(const struct connection *c)
{
    return c->discovery.state == DISCOVERY_PAIRED;
}

INLINE bool connection_is_reset(const struct connection *c)
{
    return c->receive.state == RECEIVE_RESET;
}

/* Whether its lane is an early proposal, to a peer that may not hold the other end. */
INLINE bool is_unanswered(const struct connection *c)
{
    return c->discovery.answer_due;
}

/* Whether the kernel's socket is the whole truth. */
INLINE bool connection_is_plain(const struct connection *c)
{
    return !connection_has_lane(c) && !connection_is_reset(c);
}

/* Whether src/peer holds nothing for it. */
INLINE bool connection_is_released(const struct connection *c)
{
    return c->discovery.state == DISCOVERY_IDLE || c->discovery.state == DISCOVERY_GIVEN_UP;
}

INLINE bool connection_may_upgrade_soon(const struct connection *c)
{
    return c->discovery.state == DISCOVERY_DUE || c->discovery.state == DISCOVERY_SEARCHING ||
           (connection_has_lane(c) && c->hand_back.wanted != BOTH_DIRECTIONS);
}

/* Whether EVENT_LARGE_SEND is due before a send of `size` bytes on TCP. */
INLINE bool connection_should_limit_unsent(const struct connection *c, uint64_t size)
{
    return !c->discovery.limit_until && connection_may_upgrade_soon(c) &&
           c->send.state <= SEND_OFFERED && c->send.tcp_bytes + size > LARGE_TRANSFER;
}

INLINE bool connection_limits_unsent(const struct connection *c)
{
    return c->discovery.limit_until && c->discovery.limit_until != FOREVER;
}

/* Whether a send is to wait for the upgrade. */
INLINE bool connection_awaits_switch(const struct connection *c)
{
    return c->discovery.wait_until && c->send.state <= SEND_OFFERED &&
           !(c->close.shut_wanted & SENDING);
}

/* Whether a call goes straight to the kernel's socket. */
INLINE bool connection_sends_on_tcp(const struct connection *c)
{
    return c->send.state <= SEND_OFFERED || c->send.state == SEND_BACK;
}

INLINE bool connection_receives_on_tcp(const struct connection *c)
{
    return c->receive.state <= RECEIVE_BACK;
}

/* Whether it has switched, and nothing but new bytes is to be expected. */
INLINE bool connection_receives_fast(const struct connection *c)
{
    return c->receive.state == RECEIVE_FAST && !(c->hand_back.wanted & RECEIVING);
}

/* Whether the next bytes of the window can be read with no step after them. */
INLINE bool connection_reads_on(const struct connection *c)
{
    return connection_receives_fast(c) && load_relaxed(&c->receive.consumed) < c->receive.last;
}

/* The directions that the program has shut down, and Shunt must answer for. */
INLINE unsigned connection_pending_shutdown(const struct connection *c)
{
    return c->close.shut_wanted & ~c->close.shut_done;
}

/* How many bytes must be read from TCP before any from the window; UINT64_MAX for all. */
INLINE uint64_t connection_tcp_ahead(const struct connection *c)
{
    if (c->receive.state < RECEIVE_FAST)
        return UINT64_MAX;
    return c->receive.switch_at - min_u64(c->receive.switch_at, c->receive.tcp_bytes);
}

INLINE bool connection_has_window(const struct connection *c)
{
    return c->receive.state >= RECEIVE_FAST && !c->receive.window_closed;
}

INLINE uint64_t connection_window_bytes(const struct connection *c)
{
    uint64_t consumed = load_relaxed(&c->receive.consumed);

    return connection_has_window(c) ? c->receive.landed - min_u64(c->receive.landed, consumed) : 0;
}

/* Whether the peer's replay holds bytes that the program has not read, in the window or since. */
INLINE bool connection_has_unread_replay(const struct connection *c)
{
    return c->receive.replay_end > load_relaxed(&c->receive.consumed) &&
           c->receive.tcp_bytes <
               c->receive.switch_at + c->receive.replay_end - c->receive.replay_from;
}

/* How much of the peer's replay the program has read from the window instead. */
INLINE uint64_t connection_consumed_of_replay(const struct connection *c)
{
    uint64_t end = min_u64(load_relaxed(&c->receive.consumed), c->receive.replay_end);

    return end - min_u64(end, c->receive.replay_from);
}

/* Whether the program has read all of the peer's replay, which is still to be skipped on TCP. */
INLINE bool connection_awaits_duplicates(const struct connection *c)
{
    return c->receive.state == RECEIVE_DRAINING && !c->hand_back.peer_gone &&
           load_relaxed(&c->receive.consumed) >= c->receive.replay_end &&
           c->receive.tcp_bytes < c->receive.switch_at + connection_consumed_of_replay(c);
}

/* The offset before which the backlog is needed no more. */
INLINE uint64_t connection_spent(const struct connection *c)
{
    uint64_t credited = load_relaxed(&c->send.credited);

    return c->send.state == SEND_REPLAYING ? min_u64(credited, c->send.replayed) : credited;
}

/* These two take a value that the peer controls. False if it is impossible. */
INLINE bool connection_take_landed(struct connection *c, uint64_t landed)
{
    uint64_t limit = load_relaxed(&c->receive.consumed) + BACKLOG_MAX;

    if (unlikely(c->hand_back.by_peer & RECEIVING))
        limit = min_u64(limit, c->receive.replay_end);
    if (unlikely(landed < c->receive.landed || landed > limit))
        return false;
    c->receive.landed = landed;
    return true;
}

INLINE bool connection_take_credit(struct connection *c, uint64_t credited, uint64_t accepted)
{
    if (unlikely(credited < load_relaxed(&c->send.credited) || credited > accepted))
        return false;
    store_relaxed(&c->send.credited, credited);
    return true;
}

/* Counts a call that moved `size` bytes on TCP. True if EVENT_QUALIFIED is due. */
INLINE bool connection_count_call(struct connection *c, uint64_t size)
{
    c->discovery.bytes += size;
    return ++c->discovery.calls >= c->discovery.next_calls ||
           c->discovery.bytes >= c->discovery.next_bytes;
}

/* The same before a call that is about to move `size` bytes. */
INLINE bool connection_expect_call(const struct connection *c, uint64_t size)
{
    return size >= LARGE_TRANSFER && c->discovery.bytes + size >= c->discovery.next_bytes;
}

/* Takes the error of a reset connection, for a reader or for anybody else. */
int connection_take_error(struct connection *c, bool reading);

/* What a receive that found no bytes returns: 0, an error or -EAGAIN. */
long connection_receive_nothing(struct connection *c);

/* The reason for the counters, which call a connection accelerated if it was so to its end. */
enum reason connection_counted_reason(const struct connection *c);
