/*
 * The contexts that bring news for a set's items. Their doorbells are members of the kernel's set,
 * so a thread that sleeps there is woken by the peer directly.
 *
 * A wait polls only the few whose doorbells rang last. The others are idle: they stay armed, and
 * cost a wait nothing, since the kernel's set tells of them.
 *
 * These take the set's `contexts_lock`.
 */
#pragma once

#include "event/set.h"

int set_contexts_add(struct set *set, struct context *context);
void set_contexts_remove(struct set *set, struct context *context);

/*
 * Drains the polled contexts. If the set keeps an order, it returns a time by which all that had
 * arrived there has been notified; otherwise 0.
 */
uint64_t set_contexts_poll(struct set *set);

void set_contexts_begin_sleep(struct set *set);
void set_contexts_end_sleep(struct set *set);

/* The kernel's set has reported a doorbell. */
void set_contexts_acknowledge(struct set *set, uint64_t tag);

/* The kernel's set knows a doorbell by its number, and the old one must still be open. */
void set_contexts_follow_move(struct set *set, const struct own_fd *moved);

/* Leaves the contexts to the service thread, since a doorbell would make the set look ready. */
void set_contexts_delegate(struct set *set);
void set_contexts_reset(struct set *set);
