/*
 * How a process divides its buffer memory under SHUNT_POOL_MAX and, for slabs that are pinned,
 * under the limit on locked memory. Any thread may call these.
 *
 * What a connection *keeps* for life comes first. The rest of a limit may be *lent* to backlogs and
 * rings that grow, the *borrowers*:
 *
 *     | kept | to any borrower: 3/4 of the rest | to those below their share: 1/8 | free: 1/8 |
 *
 * The last part is for new peers. While more than the three quarters are lent, memory is contended,
 * and pools recall what they hold beyond their borrowers' equal shares. For a while after that
 * nobody gets more than a share, or the next borrower would take all that the last gave up.
 */
#pragma once

#include "stats/reason.h"
#include "util/compiler.h"

/* With a smaller window than this, bulk traffic is better off on TCP. No share is smaller. */
#define WINDOW_USEFUL (64 * KIB)

/* False if that would pass SHUNT_POOL_MAX. */
bool budget_charge(bool pinned, bool lent, uint64_t size);
void budget_refund(bool pinned, bool lent, uint64_t size);

/* What the process's own slabs leave of SHUNT_POOL_MAX. */
uint64_t budget_left(void);

void budget_count_borrowers(bool pinned, int change);

/* How much more a borrower that holds `held` may have, and which limit says so. */
uint64_t budget_room(bool pinned, uint64_t held, enum reason *limit);

/* The limit that leaves less to lend. */
enum reason budget_tightest(bool pinned);

/* What each borrower may go on holding: UINT64_MAX unless memory is contended. */
uint64_t budget_share(bool pinned);

/* A device's queues are locked memory too. If the estimate is too low, a refusal puts that right.
 */
void budget_count_queues(int64_t bytes);

/* Before pinning more, and after a refusal: the program may have changed its limit or its user. */
void budget_read_limit(void);

/* The kernel would lock no more, so for a while what is pinned now counts as the limit. */
void budget_note_refusal(void);
