/* shunt compare: times the user's workload with and without Shunt, in turn. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/applications.h"
#include "cli/launch/cluster.h"
#include "cli/launch/preload.h"
#include "cli/launch/supervise.h"
#include "cli/report/comparison.h"
#include "cli/report/requirement.h"
#include "cli/timing.h"

struct request {
    uint64_t runs;
    uint64_t warm_ups;
    bool show_output;
    bool json;
    struct requirement require;
    char **command;
    char *transports;   /* the user's own SHUNT_TRANSPORTS, or NULL */
    const char *shared; /* the user's own SHUNT_STATS_DIR, which other hosts may see; or "" */
};

struct timing {
    double wall;
    double cpu;
};

struct run {
    struct timing spent; /* by the command and its descendants */
    struct survey survey;
    char **applications;
};

static struct request read_request(int argc, char **argv)
{
    struct request request = {.runs = 5, .warm_ups = 1};

    for (int option; (option = next_option(argc, argv));) {
        request.show_output |= option == 's';
        request.json |= option == 'j';
        if (option == 'r')
            request.require = requirement_read(argc, argv);
        if (option == 'n')
            request.runs = read_count("--runs", optarg, 2, RUNS_MAX);
        if (option == 'w')
            request.warm_ups = read_count("--warm-ups", optarg, 0, RUNS_MAX);
    }
    if (optind == argc)
        usage_error("name a command to time, as in `shunt compare -- ./workload.sh`");
    request.command = argv + optind;
    if (cluster_options_are_quoted(request.command))
        usage_error("the executors cannot be switched off inside a quoted command line. Run "
                    "spark-submit directly, or leave $(shunt spark-conf) in single quotes");
    return request;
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
static void exit_if_failed(const struct child *child, enum side side, int errors)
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

/* Executors may inherit the preload from their workers, so they are told to turn it off. */
static void switch_to(const struct request *request, enum side side)
{
    const char *transports = side == WITH_SHUNT ? request->transports : "none";

    if (side == WITH_SHUNT)
        preload_add();
    else
        preload_remove();
    if (transports)
        setenv("SHUNT_TRANSPORTS", transports, 1);
    else
        unsetenv("SHUNT_TRANSPORTS");
}

static struct run run_once(const struct request *request, enum side side)
{
    FILE *errors = tmpfile();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct tally tally;
    struct child child;
    struct relay relay;

    if (!errors || null < 0)
        die(EXIT_CANNOT_PREPARE, "cannot open a file for the command's output: %m");
    fcntl(fileno(errors), F_SETFD, FD_CLOEXEC);
    switch_to(request, side);
    if (!tally_begin(&tally, request->shared))
        exit(EXIT_CANNOT_PREPARE);
    tally.keeps_processes = tally.discards = true;

    char **command = cluster_pass_on(
        request->command, (const char *[]){"SHUNT_STATS_COPY", "SHUNT_TRANSPORTS", NULL});
    int piped = relay_open(&relay, request->show_output ? STDERR_FILENO : fileno(errors));
    const int streams[] = {null, request->show_output ? piped : null, piped};
    struct timing start = {monotonic_seconds(), children_cpu_seconds()};
    bool started = child_start(&child, command, streams);

    close(piped);
    child.relay = &relay;
    if (started)
        tally_wait(&tally, &child);

    struct timing spent = {monotonic_seconds() - start.wall, children_cpu_seconds() - start.cpu};

    relay_close(&relay);
    tally_end(&tally, &child);
    free_words(command);
    if (!started)
        exit(EXIT_CANNOT_PREPARE);
    exit_if_failed(&child, side, fileno(errors));
    if (child.left_others)
        say("warning: the command left processes running, whose CPU time is not counted here");
    fclose(errors);
    close(null);
    return (struct run){spent, tally.survey, relay.applications};
}

/* `logs` gathers the arguments with which `shunt report` would compare the runs. */
static void add_run(const struct request *request, struct comparison *comparison, enum side side,
                    struct run *run, FILE *logs)
{
    char *log =
        new_text("%s-%zu.log", side == WITH_SHUNT ? "with" : "without", comparison->runs[side] + 1);
    enum work *work = &comparison->totals[side].coverage.work;

    if (!applications_fetch(run->applications, request->command, &run->survey))
        *work = WORK_UNSEEN;
    else if (*work != WORK_UNSEEN && side == WITH_SHUNT)
        *work = cluster_work(request->command);
    comparison_add(comparison, side, &run->survey, run->spent.wall,
                   run->spent.cpu + (double)cpu_of_non_descendants(&run->survey) / 1e9);
    applications_add_commands(run->applications, request->command, log, &comparison->commands);
    fprintf(logs, " %s%s", side == WITH_SHUNT ? "" : "--baseline ", log);
    free(log);
}

static void run_rounds(const struct request *request, struct comparison *comparison)
{
    char *last_command = NULL;
    FILE *logs = allocated(open_memstream(&last_command, &(size_t){0}));

    fputs("shunt report", logs);
    for (size_t round = 0; round < request->warm_ups + request->runs; round++) {
        bool is_timed = round >= request->warm_ups;

        for (enum side side = 0; side < SIDES; side++) {
            struct run run = run_once(request, side);

            say("%s %zu of %zu, %s: %.3f s", is_timed ? "run" : "warm-up",
                round + 1 - (is_timed ? request->warm_ups : 0),
                is_timed ? request->runs : request->warm_ups, side_names[side], run.spent.wall);
            if (is_timed)
                add_run(request, comparison, side, &run, logs);
            survey_free(&run.survey);
            free_words(run.applications);
        }
    }
    fclose(logs);
    if (comparison->commands)
        add_word(&comparison->commands, last_command);
    else
        free(last_command);
}

static int compare_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);
    static struct comparison comparison;

    load_settings();
    if (library_problem())
        die(EXIT_CANNOT_PREPARE, "%s", library_problem());
    warn_if_preload_is_ignored(request.command[0]);
    setenv("SHUNT_STATS", "on", 1);
    request.transports = getenv("SHUNT_TRANSPORTS");
    request.shared = access(directory_to_keep(), W_OK) == 0 ? directory_to_keep() : "";
    hold_signals();
    run_rounds(&request, &comparison);
    if (request.json)
        comparison_print_json(&comparison);
    else
        comparison_show(&comparison, &(struct page){.out = stdout});

    const char *failure = requirement_failure(&request.require, &comparison.totals[WITH_SHUNT]);
    int status = comparison_status(&comparison);
    if (failure)
        say("--require: %s", failure);
    comparison_free(&comparison);
    return status || !failure ? status : EXIT_NOT_ACCELERATED;
}

const struct command compare_command = {
    .name = "compare",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "Time a command with and without Shunt",
    .details =
        "Give it a command that does a fixed amount of work. It must start both ends of its\n"
        "connections, or talk to a server that already runs under Shunt. CPU time covers\n"
        "the command and its descendants. A cluster's executors are switched too, and count\n"
        "by their logs, which are fetched with `yarn` or `kubectl`.\n\n"
        "Exit status: 1 if the command failed, or was accelerated without Shunt; 3 if nothing\n"
        "was accelerated, executors were not seen, or --require was not met; 125 if Shunt\n"
        "could not be set up.\n",
    .takes_command = true,
    .options =
        {
            {'n', "runs", "N", "Timed runs on each side (5)"},
            {'w', "warm-ups", "N", "Untimed runs on each side before those (1)"},
            {'r', "require", "[=SHARE]", "Fail unless that share was accelerated"},
            {'s', "show-output", NULL, "Show the command's output, on standard error"},
            {'j', "json", NULL, "Print JSON"},
        },
    .main = compare_main,
};
