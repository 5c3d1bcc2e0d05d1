/*
 * The contexts that bring events for a set's items. Each wait drains them, and a thread that sleeps
 * joins them. The service thread watches those that a waiter has no room for.
 *
 * These take the set's `contexts_lock`.
 */
#pragma once

#include "event/set.h"

/* For one item. True if, for want of memory, the context is left to the service thread alone. */
bool set_contexts_add(struct set *set, struct context *context);
void set_contexts_remove(struct set *set, struct context *context, bool was_delegated);

/* If the set keeps an order, returns a time by which all that had arrived is notified; else 0. */
uint64_t set_contexts_poll(struct set *set);

/* Those on shm only if `on_shm_too`, since their peers can ring the waiter directly. */
void set_contexts_join(struct set *set, struct waiter *waiter, bool on_shm_too);
