/*
 * A whole program, as data. Its processes hold conversations, with a thread at each end. A
 * conversation is one or more connections to one port, and each end of a connection has a script.
 *
 * The two scripts of a connection match, and no conversation waits for another without a limit. So
 * every program finishes on TCP.
 */
#pragma once

#include "dice.h"
#include "ingredient.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    CONVERSATIONS_MAX = 4,
    PROCESSES_MAX = 4 + 2 * CONVERSATIONS_MAX,
    CONNECTIONS_MAX = 16,
    STEPS_MAX = 256,
    CALL_MAX = 4 * MIB,
};

enum { CLIENT, SERVER };

enum action {
    /* These move `send` and `receive` bytes. */
    DO_ASK,         /* sends and then receives, `times` over */
    DO_ANSWER,      /* receives and then sends, `times` over */
    DO_DUPLEX,      /* both at once */
    DO_WRITE_FIRST, /* the same, but receives nothing while TCP would take more */
    DO_READ_TO_END,

    DO_SHUTDOWN,
    DO_CLOSE,
    DO_DUP,
    DO_PAUSE,
    DO_AWAIT_PEER, /* pauses until the peer has gone, or for `us` */
    DO_IDLE_CHILD,
    DO_LEND, /* a child does the next step */
    DO_GIVE, /* a child does all the rest */
    DO_STOP_PEER,
    DO_SWITCH_OFF,
    DO_EXIT,
    DO_KILL_SOON, /* the signal comes after `us`, while the script goes on */
    DO_KILL,
};

enum child { BY_FORK, BY_SPAWN_DUP2, BY_SPAWN, BY_SYSTEM };

struct step {
    enum action action;
    uint32_t send, receive, times;
    uint32_t piece; /* the most that one call moves */
    uint32_t us;
    enum child child;
    bool is_plain; /* the child runs without Shunt */
    bool has_two_threads;
    bool uses_stdio;
};

struct script {
    unsigned count;
    uint64_t sends; /* bytes in all */
    struct step steps[STEPS_MAX];
};

enum ending {
    END_CLOSE,      /* one end closes, and the other reads to EOF */
    END_BOTH_CLOSE, /* neither waits for EOF */
    END_HALF_CLOSE,
    END_EXIT,
    END_KILL_CLOSED,
    END_KILL_QUIET,
    END_KILL_SENT,
    END_KILL_SENDING,
};

struct connection {
    enum ending ending;
    int leaver; /* the side that ends it */
    struct script scripts[2];
};

enum waiting { WAIT_BLOCKING, WAIT_POLL, WAIT_SELECT, WAIT_LEVEL, WAIT_EDGE, WAIT_ONE_SHOT };

/* How one end behaves throughout a conversation. */
struct habits {
    unsigned process; /* Even ones run on the first host, and odd ones on the second. */
    enum waiting waiting;
    ingredient_set calls;
    bool waits_first; /* waits before each call, and not only after EAGAIN */
    bool closes_on_exec;
    bool has_large_buffer;
    bool restarts;
    uint32_t signal_us; /* between signals, or 0 */
    int fatal_signal;   /* what the process dies of, or 0 */
};

struct conversation {
    struct habits ends[2];
    unsigned count;
    struct connection connections[CONNECTIONS_MAX];
};

struct plan {
    uint64_t seed;
    ingredient_set used;
    unsigned count;
    struct conversation conversations[CONVERSATIONS_MAX];
};

/* Fills in a zeroed plan. Leaving an ingredient out changes as little else as it can. */
void plan_generate(struct plan *plan, uint64_t seed, ingredient_set allowed);
