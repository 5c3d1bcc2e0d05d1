/* shunt stat: processes and their connections, once or repeatedly. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/stat/stat_formats.h"
#include "cli/timing.h"

#define CLEAR_SCREEN "\033[H\033[2J"

enum { ONCE_INTERVAL_MS = 250, WATCH_INTERVAL_MS = 1000 };

struct request {
    const char *directory;
    const char *output;
    bool json;
    bool prometheus;
    bool processes_only;
    bool watch;
    uint64_t reports;
    uint64_t interval_ms;
    unsigned *pids;
    size_t pid_count;
};

static struct request read_request(int argc, char **argv)
{
    struct request request = {.reports = UINT64_MAX};
    const char *interval = NULL;

    for (int option; (option = next_option(argc, argv));) {
        request.json |= option == 'j';
        request.prometheus |= option == 'P';
        request.processes_only |= option == 'p';
        request.watch |= option == 'w' || option == 'c';
        if (option == 'd')
            request.directory = optarg;
        if (option == 'o')
            request.output = optarg;
        if (option == 'i')
            interval = optarg;
        if (option == 'c')
            request.reports = read_count("--count", optarg, 1, UINT32_MAX);
    }
    if (request.prometheus && (request.json || request.watch))
        usage_error("--prometheus goes with neither --json nor --watch");
    if (request.output && !request.prometheus)
        usage_error("--output goes with --prometheus");
    request.interval_ms = request.watch ? WATCH_INTERVAL_MS : ONCE_INTERVAL_MS;
    if (interval)
        request.interval_ms = read_milliseconds("--interval", interval);
    if (request.watch && request.interval_ms == 0)
        usage_error("--watch needs an --interval above 0");
    request.pids = allocated(calloc(argc, sizeof *request.pids));
    while (optind < argc)
        request.pids[request.pid_count++] = read_count("a PID", argv[optind++], 1, INT_MAX);
    return request;
}

static bool is_wanted(const struct request *request, const struct snapshot *process)
{
    for (size_t i = 0; i < request->pid_count; i++) {
        if (request->pids[i] == process->header.pid)
            return true;
    }
    return request->pid_count == 0;
}

static struct survey take_survey(const struct request *request)
{
    struct survey survey =
        request->directory ? survey_directory(request->directory) : survey_live();
    size_t kept = 0;

    for (size_t i = 0; i < survey.count; i++) {
        if (is_wanted(request, &survey.processes[i]))
            survey.processes[kept++] = survey.processes[i];
        else
            snapshot_free(&survey.processes[i]);
    }
    survey.count = kept;
    return survey;
}

static void survey_again(const struct request *request, struct survey *survey)
{
    struct survey before = *survey;

    sleep_ms(request->interval_ms);
    *survey = take_survey(request);
    survey_measure_rates(survey, &before);
    survey_free(&before);
}

/* The file is replaced whole, since a collector may read it at any moment. */
static void write_metrics(const char *path, const struct survey *survey)
{
    char *draft = new_text("%s.%d", path, getpid());
    FILE *earlier = fopen(path, "re");

    if (!earlier && errno != ENOENT)
        die(EXIT_FAILURE, "cannot read %s: %m", path);

    FILE *out = fopen(draft, "wxe");
    if (out)
        stat_print_prometheus(survey, earlier, true, out);
    if (!out || (ferror(out) | fclose(out)) || rename(draft, path) != 0) {
        say("cannot write %s: %m", path);
        unlink(draft);
        exit(EXIT_FAILURE);
    }
    if (earlier)
        fclose(earlier);
    free(draft);
}

static void print_survey(const struct request *request, const struct survey *survey)
{
    if (request->output)
        write_metrics(request->output, survey);
    else if (request->prometheus)
        stat_print_prometheus(survey, NULL, request->directory, stdout);
    else if (request->json)
        stat_print_json(survey, !request->processes_only, stdout);
    else
        stat_print_table(survey, !request->processes_only, stdout);
}

static bool found_every_pid(const struct request *request, const struct survey *survey)
{
    bool all = true;

    for (size_t i = 0; i < request->pid_count; i++) {
        bool found = false;

        for (size_t j = 0; j < survey->count; j++)
            found |= survey->processes[j].header.pid == request->pids[i];
        if (!found)
            say("there are no counters for process %u", request->pids[i]);
        all &= found;
    }
    return all;
}

static void report_once(const struct request *request, struct survey *survey)
{
    bool shows_rates = !request->directory && !request->prometheus && !request->processes_only;

    if (shows_rates && request->interval_ms > 0 && survey->count > 0)
        survey_again(request, survey);
    print_survey(request, survey);
    fflush(stdout);
    if (survey->count > 0 || survey->faults > 0 || request->json || request->prometheus)
        return;
    if (request->directory)
        say("%s holds no %scounters", request->directory, request->pid_count ? "such " : "");
    else
        say("a process appears once it has made a TCP connection under Shunt%s",
            geteuid() == 0 ? "" : "; only root sees other users' processes");
}

static void watch(const struct request *request, struct survey *survey)
{
    for (uint64_t report = 0; report < request->reports; report++) {
        if (report > 0)
            survey_again(request, survey);
        if (!request->json && isatty(STDOUT_FILENO))
            fputs(CLEAR_SCREEN, stdout);
        else if (!request->json && report > 0)
            putchar('\n');
        print_survey(request, survey);
        if (fflush(stdout) != 0)
            return;
    }
}

static int stat_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);

    if (request.directory && access(request.directory, R_OK) != 0)
        die(EXIT_FAILURE, "cannot read %s: %m", request.directory);

    struct survey survey = take_survey(&request);

    if (request.watch)
        watch(&request, &survey);
    else
        report_once(&request, &survey);

    bool complete = found_every_pid(&request, &survey) && survey.faults == 0;

    survey_free(&survey);
    free(request.pids);
    return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command stat_command = {
    .name = "stat",
    .operands = "[PID]...",
    .summary = "Show processes and connections: their paths, bytes and reasons",
    .details =
        "FAST and TCP are bytes sent plus received. A PATH such as shm/tcp gives the sending\n"
        "direction, then the receiving one.\n\n"
        "Exit status: 1 if counters could not be read, or a PID has none.\n",
    .options =
        {
            {'d', "dir", "DIRECTORY", "Read the counters kept there by SHUNT_STATS_DIR"},
            {'p', "processes", NULL, "Leave out the connections"},
            {'w', "watch", NULL, "Report again every interval"},
            {'c', "count", "N", "Watch, and stop after N reports"},
            {'i', "interval", "SECONDS", "Measure rates over this time (0.25; 1 when watching)"},
            {'j', "json", NULL, "Print JSON, one line for each report"},
            {'P', "prometheus", NULL, "Print Prometheus's text format"},
            {'o', "output", "FILE", "Write that to FILE, and carry on the host's counters in it"},
        },
    .main = stat_main,
};
