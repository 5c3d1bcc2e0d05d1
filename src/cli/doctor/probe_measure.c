/*
 * Times a pair of hosts. The first byte of each message says whether another follows, so only the
 * sender needs a clock. Numbers are big-endian.
 */
#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "cli/command.h"
#include "cli/doctor/probe.h"
#include "cli/timing.h"

enum { MESSAGE_SIZE = 64, BLOCK_SIZE = 128 << 10, ROUND_TRIPS_MAX = 1 << 20 };

struct stream {
    int fd;
    bool sends;
    double until;
    uint64_t bytes;
    struct probe_result result;
};

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool echo(int fd, struct probe_result *result)
{
    char message[MESSAGE_SIZE] = {true};

    while (message[0])
        if (!probe_move(fd, false, message, sizeof message, result) ||
            !probe_move(fd, true, message, sizeof message, result))
            return false;
    return true;
}

static bool time_round_trips(int fd, double seconds, struct probe_result *result)
{
    static double times[ROUND_TRIPS_MAX];
    char message[MESSAGE_SIZE] = {true};
    double until = monotonic_seconds() + seconds;
    size_t count = 0;

    while (message[0]) {
        double start = monotonic_seconds();

        message[0] = start < until && count + 1 < ROUND_TRIPS_MAX ? 1 : 0;
        if (!probe_move(fd, true, message, sizeof message, result) ||
            !probe_move(fd, false, message, sizeof message, result) || count == ROUND_TRIPS_MAX)
            return false;
        times[count++] = monotonic_seconds() - start;
    }
    qsort(times, count, sizeof *times, by_value);
    result->figures[ROUND_TRIP] = (uint64_t)(times[count / 2] * 1e9);
    return true;
}

/* It ends with one byte the other way, so that the time covers the last block's arrival. */
static void *run_stream(void *argument)
{
    struct stream *stream = argument;
    char block[BLOCK_SIZE] = {true};

    for (; block[0]; stream->bytes += sizeof block) {
        block[0] = monotonic_seconds() < stream->until ? 1 : 0;
        if (!probe_move(stream->fd, stream->sends, block, sizeof block, &stream->result))
            return NULL;
    }
    probe_move(stream->fd, !stream->sends, block, 1, &stream->result);
    return NULL;
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static bool time_streams(const int *fds, size_t count, bool sends, double seconds,
                         struct probe_result *result)
{
    struct stream streams[PROBE_STREAMS];
    pthread_t threads[PROBE_STREAMS];
    double start = monotonic_seconds();
    double cpu = cpu_seconds();
    double bytes = 0;

    for (size_t i = 0; i < count; i++) {
        streams[i] = (struct stream){.fd = fds[i], .sends = sends, .until = start + seconds};
        if (pthread_create(&threads[i], NULL, run_stream, &streams[i]) != 0)
            die(EXIT_FAILURE, "cannot start a thread");
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        bytes += (double)streams[i].bytes;
        if (streams[i].result.problem[0])
            memcpy(result->problem, streams[i].result.problem, sizeof result->problem);
    }
    if (result->problem[0])
        return false;
    result->figures[count == 1 ? ONE_STREAM : SEVERAL_STREAMS] =
        (uint64_t)(bytes / (monotonic_seconds() - start));
    if (count == 1)
        result->figures[sends ? SENDERS_CPU : RECEIVERS_CPU] =
            (uint64_t)((cpu_seconds() - cpu) * 1e9 * (1 << 30) / bytes);
    return true;
}

static bool share(int fd, bool sending, uint64_t *figures, size_t count,
                  struct probe_result *result)
{
    uint64_t wire[FIGURES];

    for (size_t i = 0; i < count; i++)
        wire[i] = htobe64(figures[i]);
    if (!probe_move(fd, sending, wire, count * sizeof *wire, result))
        return false;
    for (size_t i = 0; i < count; i++)
        figures[i] = be64toh(wire[i]);
    return true;
}

/* Adds up the streams' bytes, on TCP and off it. */
static void query_streams(const int fds[PROBE_STREAMS], struct probe_result *result)
{
    for (size_t i = 0; i < PROBE_STREAMS; i++) {
        struct shunt_info before = result->info;

        result->preloaded = shunt_query(fds[i], &result->info) == 0;
        result->info.sent_fast += before.sent_fast + before.received_fast;
        result->info.sent_tcp += before.sent_tcp + before.received_tcp;
    }
}

void probe_measure(const int fds[PROBE_STREAMS], bool first, uint64_t milliseconds,
                   struct probe_result *result)
{
    double seconds = (double)milliseconds / 1000;

    *result = (struct probe_result){.outcome = PROBE_BROKEN};
    for (size_t i = 0; i < PROBE_STREAMS; i++)
        setsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if ((first ? time_round_trips(fds[0], seconds, result) : echo(fds[0], result)) &&
        time_streams(fds, 1, first, seconds, result) &&
        time_streams(fds, PROBE_STREAMS, first, seconds, result) &&
        share(fds[0], !first, &result->figures[RECEIVERS_CPU], 1, result) &&
        share(fds[0], first, result->figures, FIGURES, result))
        result->outcome = PROBE_COMPLETE;
    query_streams(fds, result);
}
