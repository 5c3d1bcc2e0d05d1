/* What every benchmark program shares: clocks, a histogram, and results as "name value" lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND 1000000000ULL

/* Each power of two is cut into 256 buckets, so a quantile is exact to 0.4%. */
enum { HISTOGRAM_BITS = 8, HISTOGRAM_BUCKETS = 64 << HISTOGRAM_BITS };

struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    int shift = 63 - __builtin_clzll(ns | 1U << HISTOGRAM_BITS) - HISTOGRAM_BITS;

    histogram->buckets[((uint64_t)shift << HISTOGRAM_BITS) + (ns >> shift)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from);
double histogram_quantile(const struct histogram *histogram, double quantile);

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t ns_from_seconds(double seconds)
{
    return (uint64_t)(seconds * NS_PER_SECOND);
}

void sleep_until(uint64_t ns);

void report(const char *name, double value);

/* Reports the median and p99, divided by `legs`: 2 turns round trips into one-way times. */
void report_latency(const struct histogram *histogram, unsigned legs);

/* Reports how many operations were timed, how long they took, and the CPU of all who took part. */
void report_work(uint64_t operations, uint64_t elapsed_ns, uint64_t cpu_ns);

/* These end the program with a message when they fail. */
void *allocate(size_t size); /* zeroed and page-aligned */
double parse_number(const char *text);
void pin_to(const char *cpus); /* such as "0" or "0,1" */
