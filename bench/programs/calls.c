/* Times what has nothing to do with sockets: calls on a file or a pipe, and starting a process. */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"

static int ends[2];
static char message[64];

static void read_file(void)
{
    if (lseek(ends[0], 0, SEEK_SET) || read(ends[0], message, sizeof message) != sizeof message)
        err(1, "cannot read the file");
}

static void cross_pipe(void)
{
    if (write(ends[1], message, sizeof message) != sizeof message ||
        read(ends[0], message, sizeof message) != sizeof message)
        err(1, "cannot use the pipe");
}

static void start_process(void)
{
    char *argv[] = {"/bin/true", NULL};
    pid_t pid;
    int status;

    if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) || waitpid(pid, &status, 0) < 0 ||
        status)
        errx(1, "%s failed", argv[0]);
}

static uint64_t cpu_with_children_ns(void)
{
    struct rusage usage;

    getrusage(RUSAGE_CHILDREN, &usage);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

/* Times `batch` steps at once, so that reading the clock does not dilute the difference. */
static void time_steps(void (*step)(void), unsigned batch, double seconds)
{
    struct histogram *times = allocate(sizeof *times);
    uint64_t cpu = cpu_with_children_ns();
    uint64_t start = now_ns();
    uint64_t now = start;
    uint64_t steps = 0;

    do {
        uint64_t before = now;

        for (unsigned i = 0; i < batch; i++)
            step();
        steps += batch;
        now = now_ns();
        histogram_add(times, now - before);
    } while (now - start < ns_from_seconds(seconds));
    report_work(steps, now - start, cpu_with_children_ns() - cpu);
    report_latency(times, batch);
}

int main(int argc, char **argv)
{
    const char *what = argc == 3 ? argv[1] : "";

    if (strcmp(what, "file") == 0) {
        ends[0] = open("/proc/self/exe", O_RDONLY);
        time_steps(read_file, 64, parse_number(argv[2]));
    } else if (strcmp(what, "pipe") == 0) {
        if (pipe(ends))
            err(1, "pipe");
        time_steps(cross_pipe, 64, parse_number(argv[2]));
    } else if (strcmp(what, "start") == 0) {
        time_steps(start_process, 1, parse_number(argv[2]));
    } else {
        errx(2, "usage: calls file|pipe|start SECONDS");
    }
    return 0;
}
