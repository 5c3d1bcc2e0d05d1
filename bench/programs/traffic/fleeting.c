/* Clients whose connections come and go. */
#include <stdio.h>
#include <unistd.h>

#include "traffic.h"

enum { CHURN_EXCHANGES = 32 };

static void time_one_request_connections(bool connect_only)
{
    struct histogram *times = allocate(sizeof *times);
    char *buffer = allocate(options.size);
    struct both_ends before = opening_snapshot();
    struct both_ends after;
    uint64_t start = now_ns();
    uint64_t now = start;
    uint64_t count = 0;

    do {
        uint64_t began = now;
        int fd = connect_to_server();
        uint64_t connected = now_ns();

        exchange(fd, buffer);
        close(fd);
        now = now_ns();
        histogram_add(times, (connect_only ? connected : now) - began);
        count++;
    } while (now - start < ns_from_seconds(options.seconds));
    after = closing_snapshot();
    report_work(count, now - start, cpu_between(&before, &after));
    report_latency(times, 1);
    report("payload_bytes", (double)(2 * count * options.size));
    report_snapshot("before", &before);
    report_snapshot("after", &after);
}

void run_requests(void)
{
    time_one_request_connections(false);
}

void run_connects(void)
{
    time_one_request_connections(true);
}

static int open_accelerated(char *buffer)
{
    int fd = connect_to_server();

    prepare_connection(fd);
    exchange_until_accelerated(fd, buffer);
    return fd;
}

/* Returns how many of the bytes travelled on TCP. */
static uint64_t use_connection(int fd, char *buffer)
{
    uint64_t before = kernel_bytes(fd);

    for (unsigned i = 0; i < CHURN_EXCHANGES; i++)
        exchange(fd, buffer);
    return kernel_bytes(fd) - before;
}

static void report_use(uint64_t connections, uint64_t on_tcp)
{
    report("payload_bytes", (double)(2 * connections * CHURN_EXCHANGES * options.size));
    report("kernel_bytes", (double)on_tcp);
}

/* Times from connect to upgrade, for connections to a peer that an earlier one made known. */
void run_further(void)
{
    struct histogram *times = allocate(sizeof *times);
    char *buffer = allocate(options.size);
    uint64_t start = now_ns();
    struct both_ends before;
    struct both_ends after;
    uint64_t on_tcp = 0;

    open_accelerated(buffer);
    report("first_upgrade_us", (double)(now_ns() - start) / 1000);
    before = opening_snapshot();
    start = now_ns();
    for (unsigned i = 0; i < options.count; i++) {
        uint64_t began = now_ns();
        int fd = open_accelerated(buffer);

        histogram_add(times, now_ns() - began);
        on_tcp += use_connection(fd, buffer);
    }
    after = closing_snapshot();
    report_work(options.count, now_ns() - start, cpu_between(&before, &after));
    report_latency(times, 1);
    report_use(options.count, on_tcp);
    report_snapshot("before", &before);
    report_snapshot("after", &after);
}

/* Keeps a set of connections open, replacing the oldest each time. Returns how many it used. */
static uint64_t churn(int *fds, char *buffer, double seconds, uint64_t *on_tcp)
{
    uint64_t end = now_ns() + ns_from_seconds(seconds);
    uint64_t count = 0;

    for (unsigned slot = 0; count < options.connections || now_ns() < end; count++) {
        if (count >= options.connections)
            close(fds[slot]);
        fds[slot] = open_accelerated(buffer);
        *on_tcp += use_connection(fds[slot], buffer);
        if (++slot == options.connections)
            slot = 0;
    }
    for (unsigned i = 0; i < options.connections; i++)
        close(fds[i]);
    return count;
}

/* Lets Shunt release what it holds, then stands still for whoever counts queue pairs outside. */
static void come_to_rest(const char *announcement)
{
    sleep_until(now_ns() + ns_from_seconds(options.settle));
    report(announcement, 1);
    fflush(stdout);
    sleep_until(now_ns() + ns_from_seconds(options.settle / 4));
}

/* The starting point comes after a short churn, which pays for the thread and the libraries. */
void run_churn(void)
{
    int *fds = allocate(options.connections * sizeof *fds);
    char *buffer = allocate(options.size);
    struct both_ends before;
    struct both_ends after;
    uint64_t on_tcp = 0;
    uint64_t elapsed;
    uint64_t count;

    churn(fds, buffer, options.seconds / 60, &(uint64_t){0});
    come_to_rest("resting_before");
    before = opening_snapshot();

    elapsed = now_ns();
    count = churn(fds, buffer, options.seconds, &on_tcp);
    elapsed = now_ns() - elapsed;
    come_to_rest("resting_after");
    after = closing_snapshot();

    report_work(count, elapsed, cpu_between(&before, &after));
    report_use(count, on_tcp);
    report_snapshot("before", &before);
    report_snapshot("after", &after);
}
