#include "measure.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

static double bucket_middle(size_t bucket)
{
    size_t shift = bucket >> HISTOGRAM_BITS ? (bucket >> HISTOGRAM_BITS) - 1 : 0;
    uint64_t lowest = (bucket - (shift << HISTOGRAM_BITS)) << shift;

    return (double)lowest + (double)((1ULL << shift) - 1) / 2;
}

double histogram_quantile(const struct histogram *histogram, double quantile)
{
    uint64_t total = 0;
    uint64_t seen = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->buckets[i];
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->buckets[i];
        if (seen && (double)seen >= quantile * (double)total)
            return bucket_middle(i);
    }
    errx(1, "nothing was timed");
}

void sleep_until(uint64_t ns)
{
    struct timespec time = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

void report(const char *name, double value)
{
    printf("%s %.12g\n", name, value);
}

void report_latency(const struct histogram *histogram, unsigned legs)
{
    report("latency_us", histogram_quantile(histogram, 0.5) / 1000 / legs);
    report("p99_us", histogram_quantile(histogram, 0.99) / 1000 / legs);
}

void report_work(uint64_t operations, uint64_t elapsed_ns, uint64_t cpu_ns)
{
    report("operations", (double)operations);
    report("seconds", (double)elapsed_ns / NS_PER_SECOND);
    report("cpu_seconds", (double)cpu_ns / NS_PER_SECOND);
}

void *allocate(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "cannot allocate %zu bytes", size);
    return memory;
}

double parse_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);

    if (end == text || *end || !(number >= 0))
        errx(2, "expected a number that is not negative, not \"%s\"", text);
    return number;
}

void pin_to(const char *cpus)
{
    cpu_set_t set;
    char *end;

    CPU_ZERO(&set);
    for (const char *next = cpus;; next = end + 1) {
        unsigned long cpu = strtoul(next, &end, 10);

        if (end == next || cpu >= CPU_SETSIZE || (*end && *end != ','))
            errx(2, "expected CPUs such as 0 or 0,1, not \"%s\"", cpus);
        CPU_SET(cpu, &set);
        if (!*end)
            break;
    }
    if (sched_setaffinity(0, sizeof set, &set))
        err(1, "cannot run on CPU %s", cpus);
}
