/*
 * How a set finds its ready items, and reports them in order of arrival. An armed item is in one of
 * three places:
 *
 *   polled    It was active lately. Each wait looks at it, which costs the peer nothing.
 *   ready     A wait found it ready, and has not reported it yet. This list is sorted by arrival.
 *   neither   It stayed idle, so its lane was asked to notify it. That makes it polled again.
 *
 * So idle items cost a wait nothing. While a thread sleeps on the set, the lists hold only items
 * that are ready, and a few whose peers will ring that thread. All of this is under the set's lock.
 */
#pragma once

#include "event/item.h"

/* The item may have become ready. */
void queue_add(struct item *item);
void queue_remove(struct item *item);

/* The item begins to wait for bytes. As in the kernel, those that it has already count from now. */
void queue_restart_arrival(struct item *item);

/*
 * Takes up to `room` events. Bytes that arrived after `cutoff` wait for the next call, since bytes
 * that came before them on another lane may have been missed. With no cutoff, there is no order.
 */
int queue_take_events(struct set *set, uint64_t cutoff, struct epoll_event *events, int room);

/* The set has gained its second item, so arrivals must be timed from now on. */
void queue_begin_order(struct set *set);

/* Has every item wake `waiter`, and returns whether one is ready already. */
bool queue_listen(struct set *set, struct waiter *waiter, uint64_t doorbell);
void queue_stop_listening(struct set *set);
