/*
 * How a thread sleeps for an epoll set. Nothing of Shunt's stays in the kernel's set, so a thread
 * polls that from outside, beside its doorbell.
 */
#pragma once

#include "event/set.h"
#include "event/waits.h"

/* One call's place among the set's sleepers. Only the first listens; the others wait their turn. */
struct sleeper {
    struct set *set;
    struct waiter waiter;
    _Atomic bool is_first;
    struct sleeper *prev, *next;
};

void sleeper_add(struct sleeper *sleeper, struct set *set);
void sleeper_remove(void *sleeper);

/* Returns 1 if the kernel's set has events, 0 if the items may, -ETIMEDOUT or -EINTR. */
long sleeper_sleep(struct sleeper *sleeper, const struct epoll_call *call, uint64_t deadline);

/*
 * While Shunt serves none of its items, the program's own call will do. If Shunt takes one over
 * meanwhile, that call reports an event with RECALL_TAG. Returns NOT_OURS if it is too late for
 * this.
 */
long set_sleep_in_kernel(struct set *set, const struct epoll_call *call, uint64_t timeout);

#define RECALL_TAG UINT64_C(0xd3a57c19e6b00000)

/* Under the set's lock, when it serves no item any more: has its threads sleep in the kernel. */
void set_release_sleepers(struct set *set);

/* Under the set's lock, before it serves an item. Returns 0 or a negative errno. */
int set_recall_sleepers(struct set *set);

/* Under the set's lock: whether the kernel has an event to report, apart from such a recall. */
bool set_has_kernel_events(const struct set *set);
