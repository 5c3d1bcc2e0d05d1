/*
 * What it would cost to pass a cached file's bytes to a reader in each of the ways that sendfile
 * could. One thread does both ends' work, so waking and crossing between cores are left out.
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "measure.h"

enum { BLOCK = 64 << 10, STEP = 512 << 10, WINDOW = 1 << 20, REPEATS = 9 };

static int file;
static int discard;
static int to_reader[2];
static int backlog[2];
static char *window;
static char *target;

static void need(bool done, const char *call)
{
    if (!done)
        err(1, "%s", call);
}

static void copy_once(off_t offset)
{
    for (off_t at = offset; at < offset + STEP; at += BLOCK)
        need(pread(file, window + at % WINDOW, BLOCK, at) == BLOCK, "pread");
}

static void copy_twice(off_t offset)
{
    copy_once(offset);
    for (off_t at = offset; at < offset + STEP; at += BLOCK)
        memcpy(target, window + at % WINDOW, BLOCK);
}

/* A hand-back must be able to replay the pages, so the sender keeps them in a pipe of its own. */
static void pass_pages(off_t offset)
{
    need(splice(file, &offset, backlog[1], NULL, STEP, 0) == STEP, "splice");
    need(tee(backlog[0], to_reader[1], STEP, 0) == STEP, "tee");
    for (int done = 0; done < STEP; done += BLOCK)
        need(read(to_reader[0], target, BLOCK) == BLOCK, "read");
    need(splice(backlog[0], NULL, discard, NULL, STEP, 0) == STEP, "splice");
}

/* An adapter can register only what is mapped and pinned, and its firmware's work comes on top. */
static void map_and_pin(off_t offset)
{
    void *pages = mmap(NULL, STEP, PROT_READ, MAP_SHARED | MAP_POPULATE, file, offset);

    need(pages != MAP_FAILED && mlock(pages, STEP) == 0, "mlock");
    munmap(pages, STEP);
}

static const struct {
    const char *name;
    void (*step)(off_t offset);
} ways[] = {{"copy_twice", copy_twice},
            {"pass_pages", pass_pages},
            {"copy_once", copy_once},
            {"map_and_pin", map_and_pin}};

enum { WAYS = sizeof ways / sizeof *ways };

static void prepare(off_t size)
{
    FILE *temporary = tmpfile();

    need(temporary, "tmpfile");
    file = fileno(temporary);
    discard = open("/dev/null", O_WRONLY);
    window = allocate(WINDOW);
    target = allocate(BLOCK);
    need(pipe(to_reader) == 0 && fcntl(to_reader[0], F_SETPIPE_SZ, WINDOW) > 0, "pipe");
    need(pipe(backlog) == 0 && fcntl(backlog[0], F_SETPIPE_SZ, WINDOW) > 0, "pipe");
    for (off_t done = 0; done < size; done += BLOCK)
        need(write(file, target, BLOCK) == BLOCK, "write");
    need(fsync(file) == 0, "fsync");
}

int main(int argc, char **argv)
{
    off_t size = argc == 2 ? (off_t)parse_number(argv[1]) * WINDOW : 0;
    uint64_t least[WAYS] = {0};

    if (size == 0)
        errx(2, "usage: file_ways MEBIBYTES");
    prepare(size);
    for (unsigned run = 0; run < REPEATS * WAYS; run++) {
        uint64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

        for (off_t offset = 0; offset < size; offset += STEP)
            ways[run % WAYS].step(offset);

        uint64_t spent = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
        if (run < WAYS || spent < least[run % WAYS])
            least[run % WAYS] = spent;
    }
    for (unsigned way = 0; way < WAYS; way++)
        printf("%s %.1f ms\n", ways[way].name, (double)least[way] / 1e6);
    return 0;
}
