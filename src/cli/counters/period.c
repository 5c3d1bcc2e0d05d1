#include "cli/counters/period.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/counters/role.h"

void lifetime_extend(struct lifetime *span, const struct lifetime *more)
{
    if (!more->began || more->noted < more->began)
        return;
    span->began = span->began ? MIN(span->began, more->began) : more->began;
    span->noted = MAX(span->noted, more->noted);
}

struct lifetime job_period(const struct survey *reports)
{
    struct lifetime period = {0};

    for (size_t i = 0; i < reports->count; i++)
        if (is_part_of_job(&reports->processes[i].header))
            lifetime_extend(&period, &reports->processes[i].header.lifetime);
    return period;
}

static bool is_same_process(const struct snapshot *a, const struct snapshot *b)
{
    return a->header.pid == b->header.pid && a->header.started == b->header.started &&
           strcmp(a->header.host, b->header.host) == 0;
}

/* `sum` and `earlier` are structures of counts alone. */
static void subtract(void *sum, const void *earlier, size_t size)
{
    uint64_t *counts = sum;

    for (size_t i = 0; i < size / sizeof *counts; i++)
        counts[i] -= MIN(counts[i], ((const uint64_t *)earlier)[i]);
}

static int in_order(const void *a, const void *b)
{
    return pair_compare(a, b);
}

static void subtract_pairs(struct snapshot *later, const struct snapshot *earlier)
{
    struct counters_header *header = &later->header;
    size_t kept = 0;

    qsort(later->pairs, later->pair_count, sizeof *later->pairs, in_order);
    for (const struct connection_record *old = earlier->pairs;
         old < earlier->pairs + earlier->pair_count; old++) {
        struct connection_record *pair =
            bsearch(old, later->pairs, later->pair_count, sizeof *old, in_order);

        if (pair) {
            subtract(&pair->bytes, &old->bytes, sizeof pair->bytes);
            subtract(&pair->connections, &old->connections, sizeof pair->connections);
        }
    }
    header->closed_bytes = (struct byte_counts){0};
    memset(header->closed_by_reason, 0, sizeof header->closed_by_reason);
    memset(header->closed_tcp_bytes, 0, sizeof header->closed_tcp_bytes);
    for (size_t i = 0; i < later->pair_count; i++) {
        const struct connection_record *pair = &later->pairs[i];

        header_add_pair(header, pair);
        if (pair->connections || tcp_bytes_of(&pair->bytes) || fast_bytes_of(&pair->bytes))
            later->pairs[kept++] = *pair;
    }
    later->pair_count = kept;
}

static void subtract_report(struct snapshot *later, const struct snapshot *earlier)
{
    struct counters_header *header = &later->header;
    const struct counters_header *old = &earlier->header;
    struct network_counts network = header->network;

    subtract_pairs(later, earlier);
    subtract(&header->cpu, &old->cpu, sizeof old->cpu);
    subtract(header->closed_by_size, old->closed_by_size, sizeof old->closed_by_size);
    subtract(FAULTS_OF(header), FAULTS_OF(old), FAULTS * sizeof(uint64_t));
    subtract(&header->network, &old->network, sizeof network);
    header->network.link_megabits = network.link_megabits;
    if (header->network.peak_megabits) /* it has risen, and so is of this period */
        header->network.peak_megabits = network.peak_megabits;
    for (unsigned reason = 0; reason < COUNTERS_REASONS; reason++)
        header->tcp_bytes_corrections[reason] =
            (int64_t)((uint64_t)header->tcp_bytes_corrections[reason] -
                      (uint64_t)old->tcp_bytes_corrections[reason]);
}

static struct snapshot *keep_copy(struct survey *run, const struct snapshot *snapshot)
{
    struct snapshot copy = {.header = snapshot->header, .pair_count = snapshot->pair_count};

    copy.pairs = allocated(calloc(copy.pair_count + 1, sizeof *copy.pairs));
    for (size_t i = 0; i < copy.pair_count; i++)
        copy.pairs[i] = snapshot->pairs[i];
    survey_keep(run, &copy);
    return &run->processes[run->count - 1];
}

/* By the first report from then on, if that reaches back so far, and otherwise the one before it.
 */
static uint64_t cpu_at(const struct snapshot *first, const struct snapshot *last, uint64_t time)
{
    const struct snapshot *next = first;

    while (next < last && next->header.lifetime.noted < time)
        next++;

    const struct counters_header *header = &next->header;
    uint64_t earlier = next > first ? next[-1].header.cpu.in_all : 0;
    double steps = ((double)header->lifetime.noted - (double)time) / 1e9 / RECENT_STEP_SECONDS;
    uint64_t cpu = header->cpu.in_all;

    if (steps > RECENT_STEPS || time <= header->lifetime.began)
        return earlier;
    for (unsigned step = 0; step < steps; step++)
        cpu -= (uint64_t)fmin((double)cpu,
                              fmin(steps - step, 1) * 1e6 * (double)header->recent_cpu_ms[step]);
    return MAX(cpu, earlier);
}

/* From `first` to `last` are the reports of one process, in order. */
static void add_cut(struct survey *run, const struct snapshot *first, const struct snapshot *last,
                    struct lifetime period)
{
    const struct snapshot *before = NULL;
    const struct snapshot *after = first;

    for (; after < last && after->header.lifetime.noted < period.noted; after++)
        if (after->header.lifetime.noted <= period.began)
            before = after;
    if (after->header.lifetime.noted <= period.began)
        before = after;
    if (after->header.lifetime.began > period.noted ||
        (before == after && after->header.flags & COUNTERS_ENDED))
        return;

    struct snapshot *cut = keep_copy(run, after);
    struct lifetime *lifetime = &cut->header.lifetime;
    if (before)
        subtract_report(cut, before);

    uint64_t cpu = cpu_at(first, last, period.noted);
    cut->header.cpu.in_all = cpu - MIN(cpu, cpu_at(first, last, period.began));
    *lifetime = (struct lifetime){
        MAX(lifetime->began, period.began),
        cut->header.flags & COUNTERS_ENDED ? MIN(lifetime->noted, period.noted) : period.noted};
    cut->header.flags |= COUNTERS_ENDED; /* nothing of it is missing */
}

static bool is_among(const struct survey *run, size_t count, const struct snapshot *process)
{
    for (size_t i = 0; i < count; i++)
        if (is_same_process(&run->processes[i], process))
            return true;
    return false;
}

void survey_add_period(struct survey *run, const struct survey *reports, struct lifetime period,
                       bool is_strict)
{
    size_t known = run->count;

    for (size_t start = 0, end = 0; start < reports->count; start = end) {
        const struct snapshot *first = &reports->processes[start];

        while (end < reports->count && is_same_process(first, &reports->processes[end]))
            end++;

        const struct snapshot *last = &reports->processes[end - 1];
        bool is_daemon = period.noted && !is_part_of_job(&last->header);
        bool is_older = is_daemon && last->header.started < period.began;

        if (is_among(run, known, last))
            continue;
        if (is_daemon && last->is_report && last->header.lifetime.noted) {
            add_cut(run, first, last, period);
            continue;
        }
        run->uncut += is_older;
        if (!is_older || !is_strict)
            keep_copy(run, last);
    }
    run->faults += reports->faults;
}
