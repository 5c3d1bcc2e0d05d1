/* Which transports could reach the other end of a connection. On the service thread. */
#pragma once

#include "peer/locality.h"

struct reach {
    bool local;    /* by a Unix socket and shm; otherwise by the network and RDMA */
    uint8_t paths; /* a bit for each enum shunt_path */
    uid_t owner;   /* of the other end, if local */
};

/* After REASON_PENDING, searches_resume is called when it has an answer. */
enum reason reach_find(const struct tuple *tuple, struct reach *reach);
