#include "runtime/reporter.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/log.h"
#include "runtime/meter.h"
#include "runtime/real.h"
#include "runtime/signals.h"
#include "stats/counters.h"
#include "stats/report_line.h"
#include "util/clock.h"

/* The log gets a report when a figure has grown by this part, so a long life adds few lines. */
enum { GROWTH_WORTH_A_LINE = 50, COPIES_MAX = 2 };

/* A server that never stops closing connections must still be reported. */
enum { READ_ATTEMPTS = 8 };

struct progress {
    uint64_t tcp_bytes, fast_bytes, connections, cpu;
};

static PER_PROCESS struct {
    const struct own_fd *counters;
    struct own_fd copies[COPIES_MAX];
    unsigned copy_count;
    _Atomic bool started;
    _Atomic uint32_t asked; /* a futex */
    _Atomic uint32_t answered;

    /* The thread's alone. */
    char *last;
    size_t last_size;
    struct progress logged;
    uint64_t sequence;
    bool has_warned;
} reporter;

bool reporter_uses_log(void)
{
    return settings.report || settings.log >= LOG_LEVEL_INFO;
}

static void write_copies(const char *bytes, size_t size)
{
    for (unsigned i = 0; i < reporter.copy_count; i++) {
        long result = sys(SYS_pwrite64, own_fd(&reporter.copies[i]), bytes, size, 0);

        /* A network file system may otherwise keep it from the other hosts. */
        if (result == (long)size)
            result = sys(SYS_fdatasync, own_fd(&reporter.copies[i]));
        if (result && !reporter.has_warned)
            log_warn("cannot write a copy of the counters: %s",
                     error_text(result < 0 ? (int)-result : ENOSPC));
        reporter.has_warned |= result != 0;
    }
}

static struct progress progress_of(const struct counters_header *header)
{
    struct progress progress = {tcp_bytes_of(&header->closed_bytes),
                                fast_bytes_of(&header->closed_bytes), .cpu = header->cpu.in_all};

    for (unsigned size = 0; size < COUNTERS_SIZES; size++)
        progress.connections += header->closed_by_size[size].connections;
    return progress;
}

static bool has_grown(uint64_t now, uint64_t before)
{
    return now > before + before / GROWTH_WORTH_A_LINE;
}

static void write_lines(const struct snapshot *snapshot)
{
    struct progress now = progress_of(&snapshot->header);
    const struct progress *before = &reporter.logged;
    char line[REPORT_LINE_SIZE];

    if (!(snapshot->header.flags & COUNTERS_ENDED) &&
        !has_grown(now.tcp_bytes, before->tcp_bytes) &&
        !has_grown(now.fast_bytes, before->fast_bytes) &&
        !has_grown(now.connections, before->connections) && !has_grown(now.cpu, before->cpu))
        return;
    reporter.logged = now;
    for (struct report_part part = {++reporter.sequence, 0, report_line_count(snapshot)};
         part.index < part.count; part.index++) {
        report_line_write(line, snapshot, &part);
        log_emit(line);
    }
}

/* A connection that closes meanwhile moves from its record to the header, and both could miss it.
 */
static bool read_counters(int fd, char *bytes, size_t size)
{
    const uint64_t *steps = &counters_header()->closing.steps;

    for (unsigned attempts = READ_ATTEMPTS;;) {
        uint64_t before = __atomic_load_n(steps, __ATOMIC_ACQUIRE);

        if (sys(SYS_pread64, fd, bytes, size, 0) != (long)size)
            return false;
        if (--attempts == 0 || __atomic_load_n(steps, __ATOMIC_ACQUIRE) == before)
            return true;
    }
}

static void report(void)
{
    int fd = own_fd(reporter.counters);
    struct stat status;
    struct snapshot snapshot;

    meter_note_process(CPU_WORTH_A_REPORT);

    size_t size = sys(SYS_fstat, fd, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = size ? malloc(size) : NULL;
    if (!bytes || !read_counters(fd, bytes, size) ||
        (size == reporter.last_size && memcmp(bytes, reporter.last, size) == 0)) {
        free(bytes);
        return;
    }
    free(reporter.last);
    reporter.last = bytes;
    reporter.last_size = size;
    if (reporter_uses_log() && snapshot_parse(&snapshot, bytes, size) == SNAPSHOT_OK) {
        snapshot_close_all(&snapshot);
        write_lines(&snapshot);
        snapshot_free(&snapshot);
    }
    if (!process.dormant)
        write_copies(bytes, size);
}

static void *run(void *unused)
{
    thread_become_resident("shunt-report", &reporter.asked);
    while (!process.dormant) {
        uint32_t asked = reporter.asked;
        struct timespec period = to_timespec(REPORT_PERIOD);

        report();
        reporter.answered = asked;
        sys(SYS_futex, &reporter.asked, FUTEX_WAIT_PRIVATE, asked, &period);
    }
    return unused;
}

void reporter_add_copy(struct own_fd *file)
{
    own_transfer(&reporter.copies[reporter.copy_count++], file);
}

/* A thread needs malloc, so a signal handler leaves it to the next connection. */
void reporter_start(const struct own_fd *counters)
{
    if (reporter.started || process.dormant || !(reporter.copy_count || reporter_uses_log()) ||
        !own_is_open(counters) || signal_handler_is_running())
        return;

    bool is_first_try = !reporter.counters;
    reporter.counters = counters;
    reporter.started = thread_start(run, NULL);
    if (!reporter.started && is_first_try)
        log_warn("cannot report the counters, since no thread could be started");
}

void reporter_note_ending(bool ending)
{
    struct counters_header *header = counters_header();

    meter_note_process(0);
    header->flags = ending ? header->flags | COUNTERS_ENDED : header->flags & ~COUNTERS_ENDED;
    if (!reporter.started || !ending)
        return;

    uint32_t asked = ++reporter.asked;
    sys(SYS_futex, &reporter.asked, FUTEX_WAKE_PRIVATE, 1);
    for (uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);
         reporter.answered < asked && time_until(deadline);)
        thread_nap(NAP_TIME);
}
