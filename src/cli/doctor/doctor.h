/* The checks of `shunt doctor`. Each reports what it finds as it goes. */
#pragma once

#include "cli/doctor/probe.h"

enum verdict { VERDICT_OK, VERDICT_WARN, VERDICT_FAIL, VERDICT_SKIP };

/* `remedy` says how to mend it, and is NULL when nothing needs mending. */
__attribute__((format(printf, 4, 5))) void finding(enum verdict verdict, const char *check,
                                                   const char *remedy, const char *format, ...);

/*
 * Checks rdma-core, the devices, the ports that links will take, whether the hostname reaches one,
 * and locked memory.
 */
void check_rdma(void);

struct probe_result run_probe(const struct probe_request *request, bool with_shunt);

/* Judges the path that a probe's bytes took. Returns whether both ends are to measure it. */
bool check_transfer(const struct probe_request *request);

/* Measures the pair with and without Shunt. Returns the verdict; or NULL after a failure. */
char *check_speed(struct probe_request request);

/* After check_rdma, and around the traffic. */
void read_error_counters(void);
void check_error_counters(void);

/* The secret, or `shunt vouch` in its place. */
void check_secret(void);
