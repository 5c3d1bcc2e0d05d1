#include "runtime/reporter.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/cpu_history.h"
#include "runtime/log.h"
#include "runtime/meter.h"
#include "runtime/network_meter.h"
#include "runtime/real.h"
#include "runtime/report_pace.h"
#include "runtime/signals.h"
#include "stats/counters.h"
#include "stats/report_line.h"
#include "util/clock.h"

enum { COPIES_MAX = 2 };

/* A server that never stops closing connections must still be reported. */
enum { READ_ATTEMPTS = 8 };

static PER_PROCESS struct {
    const struct own_fd *counters;
    struct own_fd copies[COPIES_MAX];
    unsigned copy_count;
    _Atomic bool started;
    _Atomic uint32_t asked; /* a futex */
    _Atomic uint32_t answered;
    _Atomic bool is_told_to_end;

    /* The thread's alone. */
    char *last; /* of the copies */
    size_t last_size;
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

static void write_lines(const struct snapshot *snapshot)
{
    char line[REPORT_LINE_SIZE];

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

/* The times change by themselves, and so are no reason to wake a disk. */
static bool differs_from_last(const char *bytes, size_t size)
{
    const struct counters_header *now = (const void *)bytes;
    struct counters_header *last = (void *)reporter.last;

    if (size != reporter.last_size || now->cpu.in_all > last->cpu.in_all + CPU_WORTH_A_REPORT)
        return true;

    uint64_t cpu = last->cpu.in_all;
    last->lifetime = now->lifetime;
    last->cpu.in_all = now->cpu.in_all;

    bool differs = memcmp(bytes, reporter.last, size) != 0;
    last->cpu.in_all = cpu;
    return differs;
}

static void report(void)
{
    int fd = own_fd(reporter.counters);
    struct stat status;
    struct snapshot snapshot;

    meter_note_process(0);
    if (settings.estimate)
        network_meter_sample();

    size_t size = sys(SYS_fstat, fd, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = size >= COUNTERS_HEADER_SIZE ? malloc(size) : NULL;
    if (!bytes || !read_counters(fd, bytes, size)) {
        free(bytes);
        return;
    }
    if (reporter_uses_log() && snapshot_parse(&snapshot, bytes, size) == SNAPSHOT_OK) {
        snapshot_close_all(&snapshot);
        if (!snapshot.header.application[0])
            cpu_history_update(&snapshot.header);
        if (report_is_due(&snapshot, reporter.is_told_to_end))
            write_lines(&snapshot);
        snapshot_free(&snapshot);
    }
    if (process.dormant || !reporter.copy_count || !differs_from_last(bytes, size)) {
        free(bytes);
        return;
    }
    free(reporter.last);
    reporter.last = bytes;
    reporter.last_size = size;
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

static uint32_t ask(void)
{
    uint32_t asked = ++reporter.asked;

    sys(SYS_futex, &reporter.asked, FUTEX_WAKE_PRIVATE, 1);
    return asked;
}

/* YARN follows SIGTERM with SIGKILL, before a JVM has reached its exit. */
static void take_termination(void)
{
    meter_note_process(0);
    if (reporter.started && !atomic_exchange(&reporter.is_told_to_end, true))
        ask();
}

/* A thread needs malloc, so a signal handler leaves it to the next connection. */
void reporter_start(const struct own_fd *counters)
{
    signals_on_termination(take_termination);
    if (reporter.started || process.dormant ||
        !(reporter.copy_count || reporter_uses_log() || settings.estimate) ||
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

    uint32_t asked = ask();
    for (uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);
         reporter.answered < asked && time_until(deadline);)
        thread_nap(NAP_TIME);
}
