/*
 * The locked memory that Shunt's queues take on each make of adapter, at most. No call reports it,
 * so it is worked out from the providers' source. docs/sizing.md has the same table.
 */
#pragma once

#include "util/compiler.h"

struct queue_cost {
    uint64_t thread; /* a completion queue, and shared receives */
    uint64_t link;   /* a queue pair, and its part of the completion queue's growth */
    bool is_guess;
};

struct queue_cost queue_cost_of(uint32_t vendor);
