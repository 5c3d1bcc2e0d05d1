/* A series of connections, one at a time, each of which fetches something and ends. */
#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "traffic.h"

enum { REQUEST_SIZE = 64, BLOCK = 64 * 1024 };

static char block[BLOCK];

static size_t block_within(size_t left)
{
    return left < BLOCK ? left : BLOCK;
}

/* It is on disk as well as in the page cache, so that no write-back disturbs the run. */
int make_file(size_t size)
{
    FILE *file = tmpfile();

    for (size_t done = 0; file && done < size; done += BLOCK)
        if (write(fileno(file), block, BLOCK) != BLOCK)
            err(1, "cannot fill a temporary file");
    if (!file || fsync(fileno(file)))
        err(1, "cannot make a temporary file");
    return fileno(file);
}

static void send_file(int fd, int file)
{
    for (off_t offset = 0; (size_t)offset < options.size;)
        if (sendfile(fd, file, &offset, options.size - (size_t)offset) <= 0)
            err(1, "sendfile");
}

static void send_blocks(int fd)
{
    for (size_t left = options.size; left; left -= block_within(left))
        send_all(fd, block, block_within(left));
}

static int served_file = -1;

void prepare_fetches(void)
{
    if (options.from_file)
        served_file = make_file(options.size);
}

void serve_fetch(int fd)
{
    for (unsigned i = 0; i < options.requests && receive_all(fd, block, REQUEST_SIZE); i++) {
        if (options.from_file)
            send_file(fd, served_file);
        else
            send_blocks(fd);
    }
    close(fd);
}

void run_fetch(void)
{
    int fd = connect_to_server();

    prepare_connection(fd);
    for (unsigned i = 0; i < options.requests; i++) {
        send_all(fd, block, REQUEST_SIZE);
        for (size_t left = options.size, got = 0; left; left -= got)
            if (!(got = receive_some(fd, block, block_within(left))))
                errx(1, "the server closed a connection");
    }
    close(fd);
}

static void fetch_in_new_process(void)
{
    pid_t child = 0;
    int status = 0;

    /* The role is the first of the words that getopt has moved to the end. */
    options.words[optind] = "fetch";
    if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, options.words, environ) ||
        waitpid(child, &status, 0) < 0 || status)
        errx(1, "a fetch from a new process failed");
}

void run_series(void)
{
    struct both_ends before = opening_snapshot();
    struct both_ends after;
    uint64_t start = now_ns();
    uint64_t elapsed = 0;
    uint64_t count = 0;

    for (; !count || elapsed < ns_from_seconds(options.seconds); count++) {
        if (options.new_process)
            fetch_in_new_process();
        else
            run_fetch();
        elapsed = now_ns() - start;
    }
    after = closing_snapshot();
    report_work(count, elapsed, cpu_between(&before, &after));
    report("payload_bytes", (double)(count * options.requests * (REQUEST_SIZE + options.size)));
    report_snapshot("before", &before);
    report_snapshot("after", &after);
}
