/*
 * One end of the connection: what src/socket does with the stream, with the models in place of the
 * kernel and the peer. Calls never block; a program that would wait is told by `woken`.
 */
#pragma once

#include "run.h"
#include "stream/stream.h"

enum pairing { UNPAIRED, PAIRING, PAIRED };

/* How the program lets go. After exec, the new program carries on with the kernel's socket. */
enum leaving { LEAVING_NOT, LEAVING_CLOSE, LEAVING_EXIT, LEAVING_EXEC };

struct end {
    struct stream stream;
    enum side side;
    enum pairing pairing;
    enum leaving leaving; /* under way */
    uint64_t switched_at; /* its bytes on TCP before the last switch */
    bool locked;
    bool gone; /* Shunt has gone from this end, with its process or at exec */
    enum departure departure;
    bool knows_peer_gone;
    bool write_shut;
    bool task_due;
    bool woken;
};

extern struct end ends[SIDES];

/* Called before each effect of the stream on the world, which may move on meanwhile. */
extern void (*end_interruption)(enum side side);
extern const struct stream_host simulated_host;

void ends_start(void);

/* The program's calls. `accepted` is updated as soon as the bytes are on their way. */
long end_send(enum side side, const char *data, size_t size, uint64_t *accepted);
long end_receive(enum side side, char *data, size_t size);
void end_shutdown(enum side side);
void end_leave(enum side side, enum leaving how);

/* The service thread's work. */
bool end_can_seek(enum side side);
void end_seek(enum side side);
bool end_can_pair(enum side side);
void end_pair(enum side side);
bool end_can_upgrade(enum side side);
void end_upgrade(enum side side);
bool end_can_hear(enum side side);
void end_hear(enum side side);
bool end_can_tend(enum side side);
void end_tend(enum side side);
bool end_can_sweep(enum side side);
void end_sweep(enum side side);
bool end_is_starved(enum side side);
void end_hand_back(enum side side, enum reason reason);
void end_pass_deadline(enum side side);

void end_die(enum side side, enum departure departure);
