#include <dirent.h>
#include <err.h>
#include <glob.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "traffic.h"

enum request { REQUEST_OPENING, REQUEST_CLOSING, REQUEST_DISMISS };

static int syscall_counter = -1;

/* Returns the number in the given place of the file's first line, or 0. */
static uint64_t number_in(const char *path, unsigned place)
{
    FILE *file = fopen(path, "r");
    char line[256] = "";
    char *next = line;
    uint64_t number = 0;

    if (!file)
        return 0;
    if (fgets(line, sizeof line, file))
        for (unsigned i = 0; i <= place; i++)
            number = strtoull(next, &next, 10);
    fclose(file);
    return number;
}

/* A tracepoint, because strace slows calls enough to change how often a waiter sleeps. */
void start_counting_syscalls(void)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof event,
        .config = number_in("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", 0),
        .inherit = 1,
    };

    if (event.config)
        syscall_counter = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (syscall_counter < 0)
        warnx("system calls are not counted: that needs root, and tracefs on /sys/kernel/tracing");
}

static uint64_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    uint64_t count = 0;

    if (!folder)
        err(1, "/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1; /* the folder's own */
}

static void read_shunt_counters(struct snapshot *snapshot)
{
    const char *folder = getenv("SHUNT_STATS_DIR");
    struct counters_header header;
    char pattern[PATH_MAX];
    glob_t found;
    FILE *file;

    if (!folder)
        return;
    snprintf(pattern, sizeof pattern, "%s/shunt-%d-*" COUNTERS_FILE_SUFFIX, folder, getpid());
    if (glob(pattern, 0, NULL, &found))
        return;
    file = fopen(found.gl_pathv[found.gl_pathc - 1], "r");
    if (!file || fread(&header, sizeof header, 1, file) != 1)
        err(1, "cannot read %s", pattern);
    fclose(file);
    globfree(&found);
#define X(name, meaning) snapshot->name = header.name;
    PROCESS_COUNTERS(X)
#undef X
}

static uint64_t cpu_of(const struct rusage *usage)
{
    return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_SECOND +
           (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

static void read_clocks(struct snapshot *snapshot)
{
    struct rusage own, children;

    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    snapshot->cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + cpu_of(&children);
    snapshot->switches = (uint64_t)(own.ru_nvcsw + children.ru_nvcsw);
    if (syscall_counter >= 0 && read(syscall_counter, &snapshot->syscalls, sizeof(uint64_t)) < 0)
        err(1, "cannot read the count of system calls");
}

static struct snapshot take_snapshot(enum request request)
{
    struct snapshot snapshot = {0};

    if (request == REQUEST_CLOSING)
        read_clocks(&snapshot);
    snapshot.resident_bytes = number_in("/proc/self/statm", 1) * (uint64_t)getpagesize();
    snapshot.open_descriptors = count_descriptors();
    read_shunt_counters(&snapshot);
    if (request == REQUEST_OPENING)
        read_clocks(&snapshot);
    return snapshot;
}

void answer_snapshot_requests(int control)
{
    for (;;) {
        struct sockaddr_in client;
        socklen_t size = sizeof client;
        struct snapshot snapshot;
        uint8_t request;

        if (recvfrom(control, &request, 1, 0, (struct sockaddr *)&client, &size) < 0)
            err(1, "recvfrom");
        if (request == REQUEST_DISMISS)
            return;
        snapshot = take_snapshot(request);
        if (sendto(control, &snapshot, sizeof snapshot, 0, (struct sockaddr *)&client, size) < 0)
            err(1, "sendto");
    }
}

static int ask_server(uint8_t request)
{
    static int control = -1;
    struct timeval patience = {.tv_sec = 30};

    if (control < 0) {
        control = open_socket(SOCK_DGRAM);
        if (setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) ||
            connect(control, (struct sockaddr *)&options.address, sizeof options.address))
            err(1, "cannot reach the server's UDP port");
    }
    if (send(control, &request, 1, 0) < 0)
        err(1, "cannot reach the server's UDP port");
    return control;
}

static struct snapshot server_snapshot(enum request request)
{
    struct snapshot snapshot;

    if (recv(ask_server(request), &snapshot, sizeof snapshot, 0) != sizeof snapshot)
        err(1, "the server sent no figures");
    return snapshot;
}

void dismiss_server(void)
{
    ask_server(REQUEST_DISMISS);
}

struct both_ends opening_snapshot(void)
{
    struct both_ends ends;

    ends.server = server_snapshot(REQUEST_OPENING);
    ends.client = take_snapshot(REQUEST_OPENING);
    return ends;
}

struct both_ends closing_snapshot(void)
{
    struct both_ends ends;

    ends.client = take_snapshot(REQUEST_CLOSING);
    ends.server = server_snapshot(REQUEST_CLOSING);
    return ends;
}

uint64_t cpu_between(const struct both_ends *before, const struct both_ends *after)
{
    return after->client.cpu_ns - before->client.cpu_ns + after->server.cpu_ns -
           before->server.cpu_ns;
}

void report_snapshot(const char *moment, const struct both_ends *ends)
{
#define X(name, meaning)                                                                           \
    printf("%s.client." #name " %ju\n", moment, (uintmax_t)ends->client.name);                     \
    printf("%s.server." #name " %ju\n", moment, (uintmax_t)ends->server.name);
    SNAPSHOT_FIELDS(X)
#undef X
}
