/*
 * The two ends of a case's connection, and where they live. A case's body runs beside `near` and
 * may use near->fd freely. `far` is either in the same process or in a puppet process, so the body
 * reaches it only through actions, which run one at a time wherever their end is.
 *
 * Only the case's main thread may act on an end in another process.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* In memory that all of the case's processes share. */
struct end {
    const char *name;
    struct end *peer;
    int fd; /* or -1 */
    int listener;
    int answer;            /* for an action that has one */
    uint16_t port;         /* the listener's, in network byte order */
    uint64_t origin;       /* where in the pattern this end's stream starts */
    _Atomic uint64_t sent; /* positions in the two streams */
    _Atomic uint64_t received;
};

extern struct end *near, *far;

typedef void action(struct end *end);
typedef void action_with(struct end *end, long argument);

void ends_create(bool two_processes);
void ends_dismiss(void);

/* Performs an action in the end's process, and waits for it. */
void at(struct end *end, action *act);
void at_with(struct end *end, action_with *act, long argument);

/* The same, but only if that is another process. An action opens with one to work on either end. */
bool delegated(struct end *end, action *act);
bool delegated_with(struct end *end, action_with *act, long argument);

/* Gives the puppet an action that does not return, and notes how the process ended. */
void puppet_perish(action *act);

/* SIGSTOP and SIGCONT. The first returns once the puppet has stopped. */
void puppet_stop(void);
void puppet_continue(void);

void note_status(const char *who, int status);
