/* Clients whose connections last for the whole run. */
#include <err.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "traffic.h"

/* Requests in flight at once. It is fixed, so that runs differ only in how many connections wait.
 */
enum { DEPTH = 32 };

struct worker {
    pthread_t thread;
    int *fds;
    int epoll;
    uint64_t phase; /* in ns: threads that keep a rate take turns */
    unsigned next;  /* the connection whose turn it is */
    char *buffer;
    uint64_t messages;
    struct histogram *round_trips;
};

static pthread_barrier_t barrier;

static void open_worker(struct worker *worker)
{
    worker->fds = allocate(options.connections * sizeof *worker->fds);
    worker->buffer = allocate(options.size);
    worker->round_trips = allocate(sizeof *worker->round_trips);
    if (options.wait == WAIT_EPOLL)
        worker->epoll = open_epoll();
}

static void connect_worker(struct worker *worker)
{
    for (unsigned i = 0; i < options.connections; i++) {
        worker->fds[i] = connect_to_server();
        prepare_connection(worker->fds[i]);
        if (options.wait == WAIT_EPOLL)
            watch(worker->epoll, worker->fds[i]);
    }
}

/* Sends on the next few connections and collects the replies. Returns the time at the end. */
static uint64_t ping_pong(struct worker *worker, uint64_t start)
{
    int depth = options.connections < DEPTH ? (int)options.connections : DEPTH;
    struct epoll_event events[DEPTH];
    uint64_t now = start;

    for (int i = 0; i < depth; i++) {
        events[i].data.fd = worker->fds[worker->next];
        send_all(events[i].data.fd, worker->buffer, options.size);
        if (++worker->next == options.connections)
            worker->next = 0;
    }
    for (int ready = depth, missing = depth; missing > 0; missing -= ready) {
        if (options.wait == WAIT_EPOLL &&
            (ready = epoll_wait(worker->epoll, events, DEPTH, -1)) < 0)
            err(1, "epoll_wait");
        for (int i = 0; i < ready; i++) {
            receive_reply(events[i].data.fd, worker->buffer);
            now = now_ns();
            histogram_add(worker->round_trips, now - start);
        }
    }
    worker->messages += (uint64_t)depth;
    return now;
}

static uint64_t stream(struct worker *worker)
{
    size_t batch = 1 + STREAM_READ / 8 / options.size;

    for (size_t i = 0; i < batch; i++) {
        if (options.packets)
            send_packet(worker->fds[0], worker->messages + i, false);
        else
            send_all(worker->fds[0], worker->buffer, options.size);
    }
    worker->messages += batch;
    return now_ns();
}

static void await_stream_end(int fd)
{
    char end = STREAM_END;

    if (options.packets)
        send_packet(fd, 0, true);
    else
        send_all(fd, &end, 1);
    if (!receive_all(fd, &end, 1))
        errx(1, "the server closed a connection");
}

static void work_for(struct worker *worker, double seconds, unsigned rate)
{
    uint64_t now = now_ns();
    uint64_t end = now + ns_from_seconds(seconds);
    uint64_t due = now - worker->phase;

    do {
        if (rate) {
            due += NS_PER_SECOND / rate;
            sleep_until(due);
            now = now_ns();
        }
        now = options.stream ? stream(worker) : ping_pong(worker, now);
    } while (now < end);
    if (options.stream)
        await_stream_end(worker->fds[0]);
}

static unsigned count_accelerated(const struct worker *worker)
{
    unsigned count = 0;

    for (unsigned i = 0; i < options.connections; i++)
        count += is_accelerated(worker->fds[i]);
    return count;
}

static void warm_up(struct worker *worker)
{
    uint64_t deadline = now_ns() + UPGRADE_PATIENCE_NS;

    while (worker->messages < options.connections)
        work_for(worker, 0, 0);
    while (options.await_upgrade && count_accelerated(worker) < options.connections) {
        if (now_ns() > deadline)
            errx(1, "only %u of %u connections left TCP", count_accelerated(worker),
                 options.connections);
        work_for(worker, 0.05, 0);
    }
    work_for(worker, options.seconds / 10, options.rate);
    worker->messages = 0;
    *worker->round_trips = (struct histogram){0};
}

static uint64_t total_kernel_bytes(const struct worker *workers, unsigned count)
{
    uint64_t total = 0;

    for (unsigned i = 0; i < count; i++)
        for (unsigned j = 0; j < options.connections; j++)
            total += kernel_bytes(workers[i].fds[j]);
    return total;
}

static void report_bytes(uint64_t messages, uint64_t on_tcp)
{
    report("payload_bytes", (double)(messages * options.size * (options.stream ? 1 : 2)));
    report("kernel_bytes", (double)on_tcp);
}

static void *run_other_worker(void *worker)
{
    warm_up(worker);
    pthread_barrier_wait(&barrier); /* all are warm */
    pthread_barrier_wait(&barrier); /* the clock has started */
    work_for(worker, options.seconds, options.rate);
    return NULL;
}

/* A verbs link adds to the counters four times a second. */
static void let_counters_catch_up(void)
{
    if (options.count_syscalls)
        sleep_until(now_ns() + ns_from_seconds(0.5));
}

/* The calling thread is the first worker. */
static void time_workers(struct worker *workers, unsigned count)
{
    struct both_ends before;
    struct both_ends after;
    uint64_t on_tcp;
    uint64_t start;
    uint64_t elapsed;

    pthread_barrier_init(&barrier, NULL, count);
    for (unsigned i = 1; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, run_other_worker, &workers[i]))
            errx(1, "cannot start a thread");
    warm_up(workers);
    pthread_barrier_wait(&barrier);

    on_tcp = total_kernel_bytes(workers, count);
    let_counters_catch_up();
    before = opening_snapshot();
    start = now_ns();
    pthread_barrier_wait(&barrier);
    work_for(workers, options.seconds, options.rate);
    for (unsigned i = 1; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    elapsed = now_ns() - start;
    let_counters_catch_up();
    after = closing_snapshot();

    for (unsigned i = 1; i < count; i++) {
        workers->messages += workers[i].messages;
        histogram_merge(workers->round_trips, workers[i].round_trips);
    }
    report_work(workers->messages, elapsed, cpu_between(&before, &after));
    report_bytes(workers->messages, total_kernel_bytes(workers, count) - on_tcp);
    if (!options.stream)
        report_latency(workers->round_trips, 2);
    report_snapshot("before", &before);
    report_snapshot("after", &after);
}

void run_steady(void)
{
    struct worker *workers = allocate(options.threads * sizeof *workers);

    if (options.packets)
        prepare_packets();
    for (unsigned i = 0; i < options.threads; i++) {
        workers[i].phase = options.rate ? NS_PER_SECOND / options.rate * i / options.threads : 0;
        open_worker(&workers[i]);
        connect_worker(&workers[i]);
    }
    time_workers(workers, options.threads);
}

/* Ping-pong on many connections, then what they cost once they have been left alone. */
void run_idle(void)
{
    struct worker worker = {0};
    struct both_ends ends;
    uint64_t start;

    open_worker(&worker);
    ends = opening_snapshot();
    report_snapshot("empty", &ends);
    connect_worker(&worker);
    time_workers(&worker, 1);

    sleep_until(now_ns() + ns_from_seconds(options.settle));
    ends = opening_snapshot();
    start = now_ns();
    report_snapshot("settled", &ends);
    sleep_until(start + ns_from_seconds(options.settle / 2));
    report("idle_seconds", (double)(now_ns() - start) / NS_PER_SECOND);
    ends = closing_snapshot();
    report_snapshot("idle", &ends);
    report("accelerated", count_accelerated(&worker));
}

/* callgrind finds these by name, so they must stay functions with frames of their own. */
#define LANDMARK __attribute__((noinline, used))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static LANDMARK void counting_begins(void)
{
    report("operations", options.count);
}

static LANDMARK void counted_send(struct worker *worker)
{
    send_all(worker->fds[0], worker->buffer, options.size);
    KEEP_FRAME();
}

static LANDMARK void counted_receive(struct worker *worker)
{
    receive_reply(worker->fds[0], worker->buffer);
    KEEP_FRAME();
}

static LANDMARK void counted_wait(struct worker *worker)
{
    if (epoll_wait(worker->epoll, &(struct epoll_event){0}, 1, -1) != 1)
        err(1, "epoll_wait");
    KEEP_FRAME();
}

static LANDMARK void counting_ends(void)
{
    KEEP_FRAME();
}

/* Leaves each reply time to arrive, so that no instruction counted is one of waiting. */
void run_lockstep(void)
{
    struct worker worker = {0};
    uint64_t on_tcp;

    open_worker(&worker);
    connect_worker(&worker);
    warm_up(&worker);
    on_tcp = kernel_bytes(worker.fds[0]);
    counting_begins();
    for (unsigned i = 0; i < options.count; i++) {
        counted_send(&worker);
        sleep_until(now_ns() + ns_from_seconds(options.settle));
        if (options.wait == WAIT_EPOLL)
            counted_wait(&worker);
        counted_receive(&worker);
    }
    counting_ends();
    report_bytes(options.count, kernel_bytes(worker.fds[0]) - on_tcp);
}
