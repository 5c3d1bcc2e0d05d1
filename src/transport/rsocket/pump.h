/*
 * The thread behind one rsocket link. Making and closing an rsocket can block, and it has no
 * descriptor that epoll could watch, so this thread does those and then sleeps in rpoll.
 *
 * The service thread starts and stops a pump. The pump frees itself, some time after that.
 */
#pragma once

#include "transport/rdma/invitation.h"

enum pump_stage {
    PUMP_STARTING,
    PUMP_LISTENING, /* the invitation has its ports */
    PUMP_CONNECTED, /* `socket` and `local` are set */
    PUMP_FAILED,    /* `failure` is set */
};

struct pump_client {
    struct task stage_changed;
    /* On the pump's thread: moves bytes, and returns the events to wait for; 0 if it has failed. */
    short (*exchange)(struct pump_client *client);
};

enum { PUMP_DEVICES_MAX = 8 };

struct pump {
    _Atomic enum pump_stage stage;
    enum reason failure;
    int socket; /* an rsocket that never blocks */
    struct endpoint local;
    struct invitation invitation;
    bool active;

    struct lock lock; /* guards the next two, and comes before a link's lock */
    struct pump_client *client;
    int waker;

    /* The service thread's. rsocket picks its own device, so all are held until it is closed. */
    struct device *devices[PUMP_DEVICES_MAX];
    unsigned device_count;
    struct task finished;
};

/* An active pump connects to the invitation's addresses, and a passive one listens on them. */
struct pump *pump_start(struct pump_client *client, const struct invitation *invitation,
                        bool active);

/* The client is not called after this. */
void pump_stop(struct pump *pump);

/* Has `exchange` called again. Any thread, between PUMP_CONNECTED and pump_stop. */
void pump_wake(struct pump *pump);

bool pump_has_lost_device(const struct pump *pump);
