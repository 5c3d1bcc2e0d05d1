/* Takes a queue pair from its creation to being ready to send. On the worker thread. */
#pragma once

#include "protocol/frame.h"
#include "stats/reason.h"
#include "transport/verbs/port.h"

/* One end of a link. */
struct link_end {
    struct port_candidate address;
    uint32_t queue_pair;
    uint32_t first_packet;
};

/* Puts it on the user's port, and describes it. It can then be given receives. */
enum reason transition_to_port(struct ibv_qp *qp, struct port_user *user, struct link_end *own);

/* On RoCE, this waits for the next hop's Ethernet address if the kernel does not know it yet. */
enum reason transition_to_ready(struct ibv_qp *qp, const struct port_user *user,
                                const struct link_end *own, const struct link_end *peers);

/* How long a device waits before it sends again. Any thread may ask. */
uint64_t transition_retry_period(void);
