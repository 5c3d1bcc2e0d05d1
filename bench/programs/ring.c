/*
 * The machine's limit: ping-pong or a stream over bare shared rings between two processes. No one
 * shape of ring is best for every size and processor, so it tries several and measures the fastest.
 */
#include <err.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"
#include "ring.h"

enum { KIB = 1024, STREAM_READ = 128 * KIB, TRIAL_NS = 8000000 };

static const struct ring_shape shapes[] = {
    {true, 16UL * KIB, 2UL * KIB, 1},       {true, 16UL * KIB, 2UL * KIB, 0},
    {true, 256UL * KIB, 8UL * KIB, 1},      {true, 1024UL * KIB, 32UL * KIB, 1},
    {false, 16UL * KIB, 2UL * KIB, 1},      {false, 256UL * KIB, 16UL * KIB, 1},
    {false, 256UL * KIB, 32UL * KIB, 64},   {false, 1024UL * KIB, 64UL * KIB, 1},
    {false, 1024UL * KIB, 128UL * KIB, 64}, {false, 4096UL * KIB, 128UL * KIB, 16},
};

static bool streaming;
static size_t size;
static const char *server_cpu;
static char *buffer;

struct outcome {
    uint64_t messages;
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    struct histogram round_trips;
};

static size_t mapping_size(struct ring_shape shape)
{
    return sizeof(struct ring) + shape.capacity + shape.chunk + 4096;
}

static struct ring_end make_ring(struct ring_shape shape)
{
    struct ring *ring = mmap(NULL, mapping_size(shape), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if (ring == MAP_FAILED)
        err(1, "mmap");
    return (struct ring_end){.ring = ring, .shape = shape};
}

static _Noreturn void serve(struct ring_end in, struct ring_end out)
{
    /* Like a socket's reader, a stream's reader takes many small messages at once if it can. */
    size_t wanted = streaming && !in.shape.stamped && size < STREAM_READ ? STREAM_READ : size;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        ring_read(&in, buffer, wanted);
        if (!streaming)
            ring_write(&out, buffer, size);
    }
}

static void drive(struct ring_end *out, struct ring_end *in, uint64_t ns, struct outcome *outcome)
{
    size_t batch = 1 + STREAM_READ / size;
    uint64_t start;
    uint64_t now;

    memset(outcome, 0, sizeof *outcome);
    start = now = now_ns();
    do {
        uint64_t before = now;

        if (streaming) {
            for (size_t i = 0; i < batch; i++)
                ring_write(out, buffer, size);
            outcome->messages += batch;
            now = now_ns();
        } else {
            ring_write(out, buffer, size);
            ring_read(in, buffer, size);
            outcome->messages++;
            now = now_ns();
            histogram_add(&outcome->round_trips, now - before);
        }
    } while (now - start < ns);
    outcome->elapsed_ns = now - start;
}

static void measure(struct ring_shape shape, const char *cpu, uint64_t ns, struct outcome *outcome)
{
    struct ring_end out = make_ring(shape);
    struct ring_end in = make_ring(shape);
    clockid_t server_clock;
    uint64_t cpu_before;
    pid_t server;

    pin_to(server_cpu);
    server = fork();
    if (server == 0)
        serve(out, in);
    if (server < 0 || clock_getcpuclockid(server, &server_clock))
        err(1, "cannot start the other side");
    pin_to(cpu);

    /* Page faults are over once the rings have gone round. */
    for (uint64_t end = now_ns() + 4ULL * TRIAL_NS; out.position < 2 * shape.capacity;) {
        drive(&out, &in, TRIAL_NS / 4, outcome);
        if (now_ns() > end)
            break;
    }
    cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + clock_ns(server_clock);
    drive(&out, &in, ns, outcome);
    outcome->cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + clock_ns(server_clock) - cpu_before;

    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
    munmap(out.ring, mapping_size(shape));
    munmap(in.ring, mapping_size(shape));
}

static double cost_of(const struct outcome *outcome)
{
    return streaming ? (double)outcome->elapsed_ns / (double)outcome->messages
                     : histogram_quantile(&outcome->round_trips, 0.5);
}

int main(int argc, char **argv)
{
    struct outcome *outcome = allocate(sizeof *outcome);
    size_t best = 0;
    double lowest = 0;

    if (argc != 6 || (strcmp(argv[1], "pingpong") != 0 && strcmp(argv[1], "stream") != 0))
        errx(2, "usage: ring pingpong|stream BYTES SECONDS CLIENT_CPU SERVER_CPU");
    streaming = strcmp(argv[1], "stream") == 0;
    size = (size_t)parse_number(argv[2]);
    if (size == 0)
        errx(2, "a message needs at least one byte");
    server_cpu = argv[5];
    buffer = allocate(size + STREAM_READ);

    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        measure(shapes[i], argv[4], TRIAL_NS, outcome);
        if (i == 0 || cost_of(outcome) < lowest) {
            best = i;
            lowest = cost_of(outcome);
        }
    }
    measure(shapes[best], argv[4], ns_from_seconds(parse_number(argv[3])), outcome);
    report("shape", (double)best);
    report_work(outcome->messages, outcome->elapsed_ns, outcome->cpu_ns);
    if (!streaming)
        report_latency(&outcome->round_trips, 2);
    return 0;
}
