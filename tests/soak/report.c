#include "report.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "describe.h"
#include "options.h"
#include "support.h"

static void print_line_of(FILE *out, int thread, const char *name)
{
    char text[128];

    snprintf(text, sizeof text, "/proc/%d/task/%d/%s", thread, thread, name);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[size < 0 ? 0 : size] = '\0';
    fprintf(out, "%.*s", (int)strcspn(text, "\n"), text);
    if (fd >= 0)
        close(fd);
}

static void print_end(FILE *out, unsigned number, int side)
{
    const struct progress *progress = &board->progress[number][side];
    const struct tally *tally = &progress->tallies[progress->connection];
    const struct conversation *conversation = &board->plan.conversations[number];

    fprintf(out,
            "    the %s %s connection %u: sent %" PRIu64 ", received %" PRIu64 " (%" PRIu64
            " on TCP by its last step)\n",
            side_names[side], progress->is_done ? "has left" : "is in", progress->connection,
            (uint64_t)tally->sent, (uint64_t)tally->received, (uint64_t)tally->received_on_tcp);
    for (int i = 0; i < 2; i++) {
        const struct activity *activity = &progress->activities[i];

        if (!activity->thread)
            continue;
        fprintf(out, "      thread %d last called %s (%zu), and is in ", activity->thread,
                activity->call, activity->size);
        print_line_of(out, activity->thread, "wchan");
        fputc('\n', out);
    }
    describe_script(out, &conversation->connections[progress->connection].scripts[side],
                    progress->step);
}

/* These include Shunt's own threads. */
static void print_threads(FILE *out, const struct process *process, unsigned number)
{
    char pattern[64];
    glob_t threads = {0};

    fprintf(out, "  process %u, pid %d%s:", number, process->pid,
            process->has_ended   ? ", has ended"
            : process->resume_at ? ", is stopped"
                                 : "");
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*", process->pid);
    glob(pattern, 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc && !process->has_ended; i++) {
        int thread = atoi(basename(threads.gl_pathv[i]));

        fprintf(out, " %d ", thread);
        print_line_of(out, thread, "comm");
        fputs(" in ", out);
        print_line_of(out, thread, "wchan");
        fputc(';', out);
    }
    fputc('\n', out);
    globfree(&threads);
}

static void print_output(FILE *out, int fd)
{
    char text[4096];
    ssize_t size;

    for (off_t offset = 0; (size = pread(fd, text, sizeof text, offset)) > 0; offset += size)
        fwrite(text, 1, size, out);
}

static void print_command(FILE *out)
{
    if (options.repeat)
        fprintf(out, "repeat: %s", options.repeat);
    else
        fprintf(out, "repeat: %s --library %s --command %s", getenv(PROGRAM_VARIABLE),
                options.library, options.command);
    fprintf(out, " --seeds %" PRIu64, board->plan.seed);
    if (options.allowed != ALL_INGREDIENTS) {
        fputs(" --without ", out);
        ingredients_print(out, ALL_INGREDIENTS & ~options.allowed);
    }
    fputs("\n\n", out);
}

void report_failure(const struct run *run)
{
    char *text = NULL;
    size_t size = 0;
    /* It is written in one piece, since other jobs print too. */
    FILE *out = open_memstream(&text, &size);

    MUST(out ? 0 : -1);
    fprintf(out, "FAILED seed %" PRIu64 " %s: %s\n  ingredients: ", board->plan.seed,
            run->library ? "under Shunt" : "on kernel TCP, so the generator is at fault",
            board->failure);
    ingredients_print(out, board->plan.used);
    fputc('\n', out);
    for (unsigned i = 0; i < board->plan.count; i++) {
        describe_conversation(out, &board->plan, i);
        for (int side = CLIENT; side <= SERVER; side++)
            print_end(out, i, side);
    }
    for (unsigned i = 0; i < PROCESSES_MAX; i++)
        if (run->processes[i].pid)
            print_threads(out, &run->processes[i], i);
    print_output(out, run->output);
    print_command(out);
    fclose(out);
    MUST(write(STDOUT_FILENO, text, size));
    free(text);
}
