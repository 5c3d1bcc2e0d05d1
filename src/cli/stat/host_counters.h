/* Prometheus's counters for a host, which must not fall when one of its processes ends. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define HOST_PREFIX "shunt_host_"

/* Takes the samples of an earlier output. */
void host_counters_read(FILE *earlier);

/* Adds what the process's `series` has grown by since then. Takes over both names. */
void host_counters_add(char *host_series, char *series, uint64_t value);

void host_counters_print(FILE *out);
