/*
 * One non-blocking connection with checked traffic in both directions. It is driven by
 * edge-triggered events alone, so an event that never comes stalls it for good.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "pattern.h"

enum flow_state {
    FLOW_CONNECTING,
    FLOW_OPEN,
    FLOW_ENDED,  /* the peer's stream ended cleanly; this end may still send */
    FLOW_FAILED, /* see `error` */
};

struct flow {
    int fd;
    enum flow_state state;
    int error;
    unsigned outcomes; /* how often its connect was reported to have succeeded or failed */
    uint16_t peer_port;
    bool readable;
    bool writable;
    struct pattern out;
    struct pattern in;
    uint64_t send_until; /* an offset of `out` */
    uint64_t last_receive_ms;
    uint64_t longest_pause_ms; /* between two receives */
};

void flow_connect(struct flow *flow, const struct sockaddr_in *address);
void flow_adopt(struct flow *flow, int accepted_fd);
void flow_note_events(struct flow *flow, uint32_t events);

/* Each makes at most one call, and returns whether another might make progress. */
bool flow_send(struct flow *flow);
bool flow_receive(struct flow *flow);

/* Sends nothing more, and tells the peer. */
void flow_finish(struct flow *flow);

/* Prints a JSON object. */
void flow_print(const struct flow *flow);
