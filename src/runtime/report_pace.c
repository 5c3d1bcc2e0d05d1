#include "runtime/report_pace.h"

#include "config/identity.h"
#include "stats/report_line.h"
#include "util/clock.h"

enum {
    GROWTH_DIVISOR = 50,
    PERIODS_OF_REST = 3,
    LINES_AHEAD = 400, /* of the long-term allowance, which is two in LOG_PAUSE */
};

#define NOTABLE_BYTES MIB
#define NOTABLE_CPU (5 * CPU_WORTH_A_REPORT)
#define WORK_BYTES (16 * MIB)

struct progress {
    uint64_t tcp_bytes, fast_bytes, connections, faults, cpu;
};

static PER_PROCESS struct {
    struct progress seen, logged;
    unsigned calm_periods;
    uint64_t logged_at;
    uint64_t paid_until; /* by the allowance, for the lines so far */
} pace;

static struct progress progress_of(const struct counters_header *header)
{
    struct progress progress = {tcp_bytes_of(&header->closed_bytes),
                                fast_bytes_of(&header->closed_bytes), .cpu = header->cpu.in_all};

    for (unsigned size = 0; size < COUNTERS_SIZES; size++)
        progress.connections += header->closed_by_size[size].connections;
    for (enum fault fault = 0; fault < FAULTS; fault++)
        progress.faults += FAULTS_OF(header)[fault];
    return progress;
}

/* A replay moves bytes between the paths, so only their sum is sure to grow. */
static bool has_worked(const struct progress *now, const struct progress *before, unsigned divisor)
{
    return now->tcp_bytes + now->fast_bytes >=
               before->tcp_bytes + before->fast_bytes + NOTABLE_BYTES / divisor ||
           now->cpu >= before->cpu + NOTABLE_CPU / divisor || now->faults > before->faults;
}

static bool has_grown(uint64_t now, uint64_t before)
{
    return now > before + before / GROWTH_DIVISOR;
}

/* SHUNT_REPORT in hadoop-env.sh is meant for the daemons, but reaches `hdfs dfs -ls` too. */
static bool is_small_hadoop_command(const struct snapshot *snapshot, const struct progress *now)
{
    for (size_t i = 0; i < snapshot->pair_count; i++)
        if (snapshot->pairs[i].flags & RECORD_ACCEPTED)
            return false;
    return identity_of_program.is_hadoop && !snapshot->header.application[0] &&
           now->tcp_bytes + now->fast_bytes < WORK_BYTES;
}

/* A daemon cannot tell when a job begins, so it reports more often while it has lines to spare. */
static uint64_t pause_of(const struct counters_header *header)
{
    uint64_t pause = min_u64((header->lifetime.noted - header->started) / 2, LOG_PAUSE);

    return header->application[0] ? pause
                                  : min_u64(pause, 2 * time_until(pace.paid_until) / LINES_AHEAD);
}

static bool is_worth_lines(const struct counters_header *header, const struct progress *now,
                           bool is_told_to_end)
{
    const struct progress *before = &pace.logged;
    bool has_news = has_grown(now->tcp_bytes, before->tcp_bytes) ||
                    has_grown(now->fast_bytes, before->fast_bytes) ||
                    has_grown(now->connections, before->connections);

    if (is_told_to_end)
        return has_news || has_worked(now, before, 10);
    if (time_until(pace.paid_until) > LINES_AHEAD * (LOG_PAUSE / 2))
        return false;
    if (has_worked(now, before, 1) && pace.calm_periods >= PERIODS_OF_REST)
        return true;
    return (has_news || has_worked(now, before, 1)) &&
           !time_until(pace.logged_at + pause_of(header));
}

bool report_is_due(const struct snapshot *snapshot, bool is_told_to_end)
{
    struct progress now = progress_of(&snapshot->header);

    pace.calm_periods = has_worked(&now, &pace.seen, 5) ? 0 : pace.calm_periods + 1;
    pace.seen = now;
    if (is_small_hadoop_command(snapshot, &now) ||
        !(snapshot->header.flags & COUNTERS_ENDED ||
          is_worth_lines(&snapshot->header, &now, is_told_to_end)))
        return false;
    pace.logged = now;
    pace.logged_at = clock_now();
    pace.paid_until =
        max_u64(pace.paid_until, pace.logged_at) + report_line_count(snapshot) * (LOG_PAUSE / 2);
    return true;
}
