/*
 * Whether upgrades have been paying, for each server that this process has used or offered lately.
 * Connections to one server tend to be alike, so the last few foretell the next. Any thread.
 */
#pragma once

#include "peer/discovery.h"

struct traffic {
    uint64_t bytes;
    uint64_t calls;
};

struct outcome {
    struct traffic on_tcp;
    struct traffic on_lane;
    enum reason reason;
    bool tried;    /* to upgrade */
    bool proposed; /* an early upgrade */
};

struct forecast {
    bool would_pay;         /* for an early upgrade */
    bool early;             /* try to pair it at its first call, with `likely` */
    bool at_once;           /* failing that, search at its first call */
    unsigned postponements; /* each makes it carry more before it searches */
    enum reason obstacle;   /* that has caused them, unless upgrades merely came too late */
    struct partner likely;
};

/* False until a connection has tried to upgrade, so that others need not look themselves up. */
bool payoff_has_records(void);

/* Whether a new RDMA link would pay, to judge by the connection and by its server's others. */
bool payoff_covers_link(struct discovery *discovery, struct traffic so_far);

/* These read the discovery's tuple and role, and the last two also how it was paired. */
struct forecast payoff_forecast(const struct discovery *discovery);
void payoff_record(const struct discovery *discovery, const struct outcome *outcome);
void payoff_note_partner(const struct discovery *discovery);
