/*
 * What is known of each make of adapter, from its provider's source. No call reports any of it.
 * An unknown one gets the plainest verbs. docs/adapters.md and docs/sizing.md have the same tables.
 */
#pragma once

#include "util/compiler.h"

enum { SOFT_ROCE_VENDOR = 0xffffff, SOFT_IWARP_VENDOR = 0x626d74 };

struct provider {
    /* The locked memory that Shunt's queues take, at most. */
    uint64_t thread_cost; /* a completion queue, and shared receives */
    uint64_t link_cost;   /* a queue pair, and its part of the completion queue's growth */
    bool is_guess;

    bool has_sound_forms;     /* no release garbles inline data in one part, or several parts */
    bool has_sound_windows;   /* a write cannot pass a memory window's bounds */
    bool needs_receive_part;  /* in a shared receive, which it does not pad */
    bool is_unsafe_to_resize; /* a failure frees the completion queue that is in use */
};

const struct provider *provider_of(uint32_t vendor);
