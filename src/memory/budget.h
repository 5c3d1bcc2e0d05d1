/*
 * How a process divides its buffer memory under SHUNT_POOL_MAX and, for slabs that are pinned,
 * under the limit on locked memory. Any thread may call these.
 *
 * What a connection *keeps* for life comes first. The rest of a limit may be *lent* to backlogs and
 * rings that grow, the *borrowers*:
 *
 *     | kept | to any borrower: 3/4 of the rest | to those with little: 1/8 | free: 1/8 |
 *
 * The last part is for new peers. Nothing is taken back: a borrower that gets too little for its
 * traffic returns to TCP.
 */
#pragma once

#include "stats/reason.h"
#include "util/compiler.h"

/* With a smaller window than this, bulk traffic is better off on TCP. */
#define WINDOW_USEFUL (64 * KIB)

/* For slabs. False if that would pass SHUNT_POOL_MAX. */
bool budget_charge(bool pinned, bool lent, uint64_t size);
void budget_refund(bool pinned, bool lent, uint64_t size);

/* What the process's own slabs leave of SHUNT_POOL_MAX. */
uint64_t budget_left(void);

/* How much more a borrower that holds `held` may have, and which limit says so. */
uint64_t budget_room(bool pinned, uint64_t held, enum reason *limit);

/* The most that may be registered, and which limit says so. */
uint64_t budget_pinnable(enum reason *limit);

/* Whether so little may still be pinned that nothing should be kept for later. */
bool budget_is_short(void);

/* A device's queues are locked memory too. A refusal corrects an estimate that is too low. */
void budget_count_queues(int64_t bytes);
void budget_count_registered(int64_t bytes);

/* Before pinning more, and after a refusal: the program may have changed its limit or its user. */
void budget_read_limit(void);

/* The kernel would lock no more, so for a while what is pinned now counts as the limit. */
void budget_note_refusal(void);
