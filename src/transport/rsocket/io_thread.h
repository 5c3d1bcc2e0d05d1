/*
 * The thread behind one rsocket link. Making and closing an rsocket can block, and it has no
 * descriptor that epoll could watch, so this thread does those and then sleeps in rpoll.
 *
 * The service thread starts and stops it. It then closes its rsocket, and the worker frees it.
 */
#pragma once

#include "runtime/worker.h"
#include "transport/rsocket/invitation.h"

enum io_thread_stage {
    IO_THREAD_STARTING,
    IO_THREAD_LISTENING, /* the invitation has its ports */
    IO_THREAD_CONNECTED, /* `socket` and `local` are set */
    IO_THREAD_FAILED,    /* `failure` is set */
};

struct io_thread_client {
    struct task stage_changed;
    /* On the I/O thread: moves bytes, and returns the events to wait for; 0 after a failure. */
    short (*exchange)(struct io_thread_client *client);
};

enum { IO_THREAD_DEVICES_MAX = 8 };

struct io_thread {
    /* The I/O thread's store pairs with the client's load, and publishes what the stage names. */
    _Atomic enum io_thread_stage stage;
    enum reason failure;
    int socket; /* an rsocket that never blocks */
    struct endpoint control;
    struct endpoint local;
    struct invitation invitation;
    bool active;
    struct job prepare;
    _Atomic enum reason prepared; /* the worker's answer */

    struct lock lock; /* guards the next two, and comes before a link's lock */
    struct io_thread_client *client;
    struct own_fd waker;

    /* An rsocket picks its own device, so all are held until it is closed. */
    struct cm_device *devices[IO_THREAD_DEVICES_MAX];
    unsigned device_count;
    struct job finished;
};

/*
 * It connects to the invitation's addresses, or without one, makes one and listens. `control` is
 * this end of the control channel.
 */
struct io_thread *io_thread_start(struct io_thread_client *client,
                                  const struct invitation *invitation,
                                  const struct endpoint *control);

/* The client is not called after this. */
void io_thread_stop(struct io_thread *io);

/* Has `exchange` called again. Any thread, between IO_THREAD_CONNECTED and io_thread_stop. */
void io_thread_wake(struct io_thread *io);

/* Why an rsocket works no more. A peer that closes it or dies is no fault of the fabric. */
enum reason rsocket_why_ended(int socket);

bool io_thread_has_lost_device(const struct io_thread *io);
