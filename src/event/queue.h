/*
 * A set's queue: the items that are ready, and those that were lately. These are polled directly,
 * which costs the peer nothing. One that stays quiet leaves the queue and asks for news instead, so
 * a wait costs O(ready). While any thread sleeps on the set, only ready items stay.
 *
 * All under the set's lock.
 */
#pragma once

#include "event/item.h"

void queue_add(struct item *item);
void queue_remove(struct item *item);

/* Takes up to `room` events, in turn. */
int queue_harvest(struct set *set, struct epoll_event *events, int room);

/* Drops the items that are not ready, and returns whether any is. If so, it wakes the sleepers. */
bool queue_review(struct set *set);
