/*
 * The links that bring news for a set's items. Their doorbells are members of the kernel's set, so
 * a thread that sleeps there is woken by the peer directly. These take the set's `links_lock`.
 */
#pragma once

#include "event/set.h"

int set_links_add(struct set *set, struct link *link);
void set_links_remove(struct set *set, struct link *link);

void set_links_poll(struct set *set);
void set_links_begin_sleep(struct set *set);
void set_links_end_sleep(struct set *set);

/* The kernel's set has reported a doorbell. */
void set_links_acknowledge(struct set *set, uint64_t tag);

/* The kernel's set knows a doorbell by its number, and the old one must still be open. */
void set_links_follow_move(struct set *set, const struct own_fd *moved);

/* Leaves the links to the service thread, since a doorbell would make the set look ready. */
void set_links_entrust(struct set *set);
void set_links_reset(struct set *set);
