/*
 * Two ends of a connection, each running the library's own state machine, in a model of all else.
 * The whole world is one small value, so it can be copied, compared and explored.
 *
 * A stream's bytes are their own offsets in it, so a gap or a repeat of even one byte shows.
 */
#pragma once

#include "connection/step.h"
#include "util/clock.h"

enum side { SIDE_A, SIDE_B, SIDES };

#define FOR_EACH_SIDE(each) for (enum side each = SIDE_A; (each) < SIDES; (each)++)

INLINE enum side other(enum side side)
{
    return side == SIDE_A ? SIDE_B : SIDE_A;
}

enum { PLANNED_MAX = 40, WIRE_MAX = 200, GARBAGE = 255, FRAMES_MAX = 14, PAIRINGS_MAX = 3 };

/* One kernel socket. */
struct tcp {
    uint8_t send_buffer, receive_buffer;
    uint8_t written;
    uint8_t departing; /* how far the bytes will ever go: `written`, unless the socket is dead */
    uint8_t arrived, read;
    uint8_t error;
    bool fin_queued, fin_departing, fin_arrived, rst_departing;
    bool shut_read;
    bool dead; /* reset, by either end */
    bool disconnected, closed, resets_on_close;
    bool silent;     /* its host has vanished */
    bool unanswered; /* it has probed or retransmitted in vain */
    bool event;      /* what edge-triggered epoll would report */
    uint8_t wire[WIRE_MAX];
    uint8_t refilled, refill[2 * PLANNED_MAX]; /* what is left to read, once it is disconnected */
};

/* The direction of the lane on which a side sends. */
struct lane {
    uint64_t mark;
    uint8_t base;        /* the stream's offset at the switch */
    uint8_t switched_at; /* the bytes on TCP then */
    uint8_t accepted, posted, landed;
    uint8_t consumed, credit_coming, credited;
    uint8_t freed; /* the backlog has given back all before this */
    uint8_t trouble;
    bool stopped, failure_due, unmappable;
};

/* How a program lets go of an end. */
enum leaving { LEAVING_NOT, LEAVING_CLOSE, LEAVING_EXIT, LEAVING_YIELD, LEAVING_EXEC };

/* One process's Shunt. */
struct end {
    struct connection connection;

    /* While it holds the socket's lock: the actions left, then perhaps another step. */
    bool locked, is_timer, steps_again;
    unsigned actions_done;
    struct actions actions;
    struct event next_event;

    uint64_t timer;
    unsigned mask; /* its readiness, as last published */
    uint8_t in_kernel;
    bool searching, findable, has_pairing, knows_peer_gone;

    enum leaving leaving;
    uint64_t leaving_since;
    bool exit_check_due, checks_exit;
    bool may_exit;
    bool is_closing; /* close has not returned yet ... */
    bool is_safe;    /* ... or did so since a death would lose nothing */
    bool stopped;
    bool has_leaving_reader; /* on shm: its next send must step */
    bool shared;             /* it has been forked */
    bool child_has;          /* and the child still holds the socket */
    bool bypassed;           /* the program goes on with the kernel's socket alone */
    bool gone;
    bool knows_of_cut;
    bool has_proposed; /* early, and has had no answer */
    bool holds_proposal;

    /* On their way to this end. */
    unsigned frame_count;
    unsigned frames_arrived; /* for certain, with its kernel. The others may be anywhere */
    struct frame frames[FRAMES_MAX];
};

enum habit {
    HABIT_HALF_CLOSE, /* writes, shuts writing down, and reads to the end */
    HABIT_COUNT,      /* leaves as soon as it has written and read all that was planned */
    HABIT_AWAIT_END,  /* leaves when the peer has ended its stream */
    HABIT_SHUT_READ,  /* shuts reading down once it has read all that was planned */
    HABITS
};

/* A writer and a reader that would finish on kernel TCP. */
struct program {
    uint64_t unseen_at; /* a bit for each place in its stream at which it wrote past Shunt */
    uint8_t planned, accepted, received;
    uint8_t unreturned; /* of those accepted, by a send that is still under way */
    uint8_t owed_bytes; /* it must get these before any error */
    enum habit habit;
    bool slow; /* reads nothing until all else has come to rest */
    bool was_slow;
    bool is_unwatched; /* while it is slow, Shunt knows of no waiter */
    bool done_writing, done_reading, shut_read;
    bool ended_stream; /* by shutdown, close or death */
    bool was_readable; /* since its last receive */
    bool left;
    bool told;       /* it has had the connection's error */
    bool owed_reset; /* the peer closed with its bytes unread */
};

#define FAULTS(X)                                                                                  \
    X(HAND_BACK, "a hand-back")                                                                    \
    X(LINK_LOSS, "a lost link")                                                                    \
    X(CLOSE, "an early close")                                                                     \
    X(FORK, "a fork")                                                                              \
    X(HANDOVER, "another holder taking over")                                                      \
    X(EXEC, "an exec")                                                                             \
    X(STOP, "a stop")                                                                              \
    X(KILL, "a kill")                                                                              \
    X(VANISH, "a vanished host")                                                                   \
    X(OUTAGE, "an outage")                                                                         \
    X(CUT, "a cut control channel")                                                                \
    X(UNMAPPABLE, "an unmappable window")                                                          \
    X(UNSEEN_IO, "an unseen write")                                                                \
    X(DELAY, "time passing in the middle of things")

enum fault {
#define X(id, name) FAULT_##id,
    FAULTS(X)
#undef X
        FAULT_KINDS
};

#define NETWORK_FAULTS (1U << FAULT_OUTAGE | 1U << FAULT_CUT)
#define SLOW_FAULTS (NETWORK_FAULTS | 1U << FAULT_DELAY | 1U << FAULT_STOP)

struct world {
    uint64_t now;
    uint64_t rest; /* how far time moves on when nothing else can */
    bool shares_memory, link_lost;
    bool buffers_grow; /* the programs have not fixed their sizes */
    bool outage;       /* nothing passes between the hosts */
    bool cut;          /* the control channel has lost its socket */
    bool cut_by_death; /* and that excuses nothing, since no frame was lost */
    bool may_time_out; /* in this outage */
    enum { EARLY_NEVER, EARLY_TO_PEER, EARLY_TO_STRANGER } early; /* what A may propose */
    bool withdrawn;                                               /* that proposal has been */
    uint8_t costly_replay;                                        /* 0: none is */
    uint8_t backlog_size, ring_size, credit_step, call_size;
    uint8_t pairings_left, faults_left;
    unsigned faults_allowed, faults_struck; /* a bit for each kind */
    bool has_stalled;
    bool kills_when_safe;   /* chance would seldom pick such a moment ... */
    bool kills_after_close; /* ... and still less one at which the kernel resets */
    bool excused;           /* errors are allowed */
    struct tcp tcp[SIDES];
    struct lane lanes[SIDES];
    struct program programs[SIDES];
    struct end ends[SIDES];
};

extern struct world world;

/* choice.c: all that is left to chance, and the verdict. */
unsigned choose(unsigned bound); /* from 0 to `bound` - 1 */
extern bool tracing;
void trace_line(enum side side, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define trace(...) (unlikely(tracing) ? trace_line(__VA_ARGS__) : (void)0)
_Noreturn void fail(enum side side, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *result_text(long result); /* valid until the next call */

INLINE unsigned some_of(uint64_t most)
{
    return (unsigned)most - choose((unsigned)most);
}

/* tcp.c: Linux's TCP. Calls return what the system call would, with a negative errno. */
long tcp_send(enum side side, unsigned first_byte, uint64_t size);
long tcp_receive(enum side side, uint8_t *bytes, uint64_t size); /* NULL discards */
unsigned tcp_unread(enum side side);
unsigned tcp_poll(enum side side);
unsigned tcp_open_directions(enum side side);
void tcp_shutdown(enum side side, unsigned directions);
void tcp_close(enum side side);
void tcp_reset(enum side side);
void tcp_refill(enum side side, const uint8_t *bytes, unsigned size, bool ends_in_reset);
bool tcp_can_deliver(enum side side);
void tcp_deliver(enum side side);
bool tcp_can_time_out(enum side side);
void tcp_time_out(enum side side);

/* lane.c: on shm bytes land at once; on RDMA they land late, and credits are late and coarse. */
void lanes_open(void);
void lanes_lose_link(void);
void lane_stop(enum side side);
void lane_commit(enum side side, unsigned size);
void lane_consume(enum side reader, unsigned consumed);
enum delivery lane_delivery(enum side side);
bool lane_can_land(enum side side);
void lane_land(enum side side);
bool lane_can_credit(enum side side);
void lane_credit(enum side side);
bool lane_can_fail(enum side side);
void lane_fail(enum side side);

/* end.c: shows the state machine the world, and carries out its actions. */
#define end_step(side, ...) end_take_event(side, (struct event){.type = __VA_ARGS__})
void end_take_event(enum side side, struct event event);
bool end_is_free(enum side side);
bool end_can_continue(enum side side);
void end_continue(enum side side);
bool end_can_tick(enum side side);
void end_tick(enum side side);
bool end_can_leave_kernel(enum side side);
void end_leave_kernel(enum side side);
bool end_can_check_exit(enum side side);
void end_check_exit(enum side side);
void end_leave(enum side side, enum leaving how, enum linger_mode linger);
void end_go(enum side side);

/* peer.c: discovery, and a control channel whose frames are late but in order. */
void peer_send(enum side side, const struct frame *frame);
bool peer_has_all_frames(enum side side);
void peer_release(enum side side);
void peer_lose_last_frames(enum side side);
bool peer_can_meet(enum side side);
void peer_meet(enum side side);
bool peer_can_propose(enum side side);
void peer_propose(enum side side);
bool peer_can_take_proposal(enum side side);
void peer_take_proposal(enum side side);
bool stranger_can_act(enum side side);
void stranger_act(enum side side);
bool peer_can_miss(enum side side);
void peer_miss(enum side side);
bool peer_can_notice_cut(enum side side);
void peer_notice_cut(enum side side);
bool peer_can_resume(enum side side);
void peer_resume(enum side side);
bool peer_can_hear(enum side side);
void peer_hear(enum side side);

/* calls.c: the program's calls, which never block. */
unsigned call_poll(enum side side);
long call_send(enum side side, unsigned size);
long call_receive(enum side side, uint8_t *bytes, unsigned size);
void call_shutdown(enum side side, unsigned directions);

/* program.c: the programs, and the judge of what they see. */
bool program_can_write(enum side side);
void program_write(enum side side);
bool program_can_read(enum side side);
void program_read(enum side side);
void program_judge_readiness(enum side side);
bool program_can_finish(enum side side);
void program_finish(enum side side);
void program_close(enum side side, enum leaving how, enum linger_mode linger);
void program_stop(enum side side);
void excuse(enum side side, const char *why);

/* fault.c: what befalls a schedule from outside, and which errors each event may cause. */
bool fault_can_strike(enum side side);
void fault_strike(enum side side);
bool outage_can_end(enum side side);
void outage_end(enum side side);
bool child_can_close(enum side side);
void child_close(enum side side);
void judge_lost_window(enum side side);
void judge_withdrawal(enum side side);
void judge_leaving(enum side side);
void judge_cut(enum side side);
bool stop_can_end(enum side side);
void stop_end(enum side side);
