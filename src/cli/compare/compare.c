/* shunt compare: times the user's workload with and without Shunt, in turn. */
#include "cli/compare/compare.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/preload.h"
#include "cli/tally.h"

struct request {
    uint64_t runs;
    uint64_t warm_ups;
    bool show_output;
    bool json;
    char **command;
};

struct timing {
    double wall;
    double cpu;
};

static struct request read_request(int argc, char **argv)
{
    struct request request = {.runs = 5, .warm_ups = 1};

    for (int option; (option = next_option(argc, argv));) {
        request.show_output |= option == 's';
        request.json |= option == 'j';
        if (option == 'n')
            request.runs = read_count("--runs", optarg, 2, RUNS_MAX);
        if (option == 'w')
            request.warm_ups = read_count("--warm-ups", optarg, 0, RUNS_MAX);
    }
    if (optind == argc)
        usage_error("name a command to time, as in `shunt compare -- ./workload.sh`");
    request.command = argv + optind;
    return request;
}

static double children_cpu_seconds(void)
{
    struct rusage usage;

    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static void show_end_of(int errors)
{
    char tail[2048];
    off_t size = lseek(errors, 0, SEEK_END);
    ssize_t length = pread(errors, tail, sizeof tail, MAX(size - (off_t)sizeof tail, 0));

    if (length > 0)
        fwrite(tail, 1, length, stderr);
}

/* The time of a run that failed would mean nothing. */
static void insist_on_success(const struct child *child, enum side side, int errors)
{
    if (child->interruption)
        die_by_signal(child->interruption);
    if (child->status == 0)
        return;
    show_end_of(errors);
    if (WIFSIGNALED(child->status))
        die(EXIT_FAILURE, "the command failed %s: %s", side_names[side],
            strsignal(WTERMSIG(child->status)));
    die(EXIT_FAILURE, "the command failed %s, with status %d", side_names[side],
        WEXITSTATUS(child->status));
}

/* Adds the run's counters to `totals`. */
static struct timing time_one_run(const struct request *request, enum side side,
                                  struct totals *totals)
{
    FILE *errors = tmpfile();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct tally tally;
    struct child child;

    if (!errors || null < 0)
        die(EXIT_CANNOT_PREPARE, "cannot open a file for the command's output: %m");
    fcntl(fileno(errors), F_SETFD, FD_CLOEXEC);
    if (side == WITH_SHUNT)
        preload_add();
    else
        preload_remove();
    if (!tally_begin(&tally, ""))
        exit(EXIT_CANNOT_PREPARE);
    tally.totals = *totals;

    const int shown[] = {null, STDERR_FILENO, STDERR_FILENO};
    const int hidden[] = {null, null, fileno(errors)};
    struct timing start = {monotonic_seconds(), children_cpu_seconds()};
    bool started = child_start(&child, request->command, request->show_output ? shown : hidden);

    if (started)
        tally_wait(&tally, &child);

    struct timing spent = {monotonic_seconds() - start.wall, children_cpu_seconds() - start.cpu};

    tally_end(&tally, &child);
    *totals = tally.totals;
    if (!started)
        exit(EXIT_CANNOT_PREPARE);
    insist_on_success(&child, side, fileno(errors));
    if (child.left_others)
        say("warning: the command left processes running, whose CPU time is not counted here");
    fclose(errors);
    close(null);
    return spent;
}

static void run_rounds(const struct request *request, const char *kind, size_t rounds,
                       struct comparison *comparison)
{
    *comparison = (struct comparison){.runs = rounds};
    for (size_t round = 0; round < rounds; round++) {
        for (enum side side = 0; side < SIDES; side++) {
            struct timing spent = time_one_run(request, side, &comparison->totals);

            comparison->wall[side][round] = spent.wall;
            comparison->cpu[side][round] = spent.cpu;
            say("%s %zu of %zu, %s: %.3f s", kind, round + 1, rounds, side_names[side], spent.wall);
        }
    }
}

static int compare_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);
    static struct comparison comparison;

    load_settings();
    if (library_problem())
        die(EXIT_CANNOT_PREPARE, "%s", library_problem());
    warn_if_preload_is_ignored(request.command[0]);
    unsetenv("SHUNT_STATS");
    hold_signals();
    run_rounds(&request, "warm-up", request.warm_ups, &comparison);
    run_rounds(&request, "run", request.runs, &comparison);
    if (request.json)
        comparison_print_json(&comparison);
    else
        comparison_print(&comparison);
    return totals_fast_bytes(&comparison.totals) > 0 ? EXIT_SUCCESS : EXIT_NOT_ACCELERATED;
}

const struct command compare_command = {
    .name = "compare",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "Time a command with and without Shunt",
    .details =
        "Give it a command that does a fixed amount of work. It must start both ends of its\n"
        "connections, or talk to a server that already runs under Shunt. CPU time covers\n"
        "the command and its descendants.\n\n"
        "Exit status: 1 if the command failed; 3 if nothing was accelerated; 125 if Shunt\n"
        "could not be set up.\n",
    .takes_command = true,
    .options =
        {
            {'n', "runs", "N", "Timed runs on each side (5)"},
            {'w', "warm-ups", "N", "Untimed runs on each side before those (1)"},
            {'s', "show-output", NULL, "Show the command's output, on standard error"},
            {'j', "json", NULL, "Print JSON"},
        },
    .main = compare_main,
};
