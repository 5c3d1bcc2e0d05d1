/* shunt report: one verdict for a job or a cluster, from the counters and logs that it left. */
#include <math.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/counters/gather.h"
#include "cli/counters/period.h"
#include "cli/report/comparison.h"
#include "cli/report/requirement.h"

#define HOW_TO_LEAVE_COUNTERS                                                                      \
    "A process leaves them with SHUNT_STATS_DIR or SHUNT_REPORT=on, once it has made a TCP "       \
    "connection under Shunt"

struct request {
    struct requirement require;
    const char *html;
    bool json;
    char **paths[SIDES];
};

/* What one name on the command line holds. */
struct source {
    enum side side;
    struct survey reports;
    struct lifetime job;
};

static void add_path(struct request *request, enum side side, const char *path)
{
    if (!path[0])
        usage_error("an empty name is neither a directory nor a log");
    add_word(&request->paths[side], new_text("%s", path));
}

static struct request read_request(int argc, char **argv)
{
    struct request request = {0};

    for (int option; (option = next_option(argc, argv));) {
        request.json |= option == 'j';
        if (option == 'H')
            request.html = optarg;
        if (option == 'b')
            add_path(&request, WITHOUT_SHUNT, optarg);
        if (option == 'r')
            request.require = requirement_read(argc, argv);
    }
    if (optind == argc)
        usage_error("name directories or logs, or - for standard input");
    while (optind < argc)
        add_path(&request, WITH_SHUNT, argv[optind++]);
    return request;
}

static int judge(const struct request *request, const struct totals *totals, int status)
{
    const char *failure = requirement_failure(&request->require, totals);

    if (failure)
        say("--require: %s", failure);
    return status || !failure ? status : EXIT_NOT_ACCELERATED;
}

static int report_on_one_run(const struct request *request)
{
    struct survey reports = gather(request->paths[WITH_SHUNT]);
    struct survey run = {0};

    survey_add_period(&run, &reports, job_period(&reports), false);
    survey_free(&reports);
    if (run.count == 0)
        die(EXIT_FAILURE, "no counters were found. " HOW_TO_LEAVE_COUNTERS);

    struct summary summary = summary_of(&run);
    if (request->html) {
        struct page page = page_open_html(request->html, EXIT_FAILURE);

        summary_show(&summary, &page);
        page_close_html(&page, request->html, EXIT_FAILURE);
    }
    if (request->json)
        summary_print_json(&summary, stdout);
    else if (!request->html)
        summary_show(&summary, &(struct page){.out = stdout});

    int status = judge(request, &summary.totals, run.faults ? EXIT_FAILURE : EXIT_SUCCESS);
    summary_free(&summary);
    survey_free(&run);
    return status;
}

static size_t read_sources(const struct request *request, struct source **sources)
{
    size_t count = 0;

    for (enum side side = 0; side < SIDES; side++) {
        for (char **path = request->paths[side]; *path; path++, count++) {
            struct survey reports = gather((char *[]){*path, NULL});

            if (reports.faults || !reports.count)
                die(EXIT_FAILURE, "the counters in %s are missing. " HOW_TO_LEAVE_COUNTERS, *path);
            if (count == RUNS_MAX)
                usage_error("at most %d runs can be compared", RUNS_MAX);
            *sources = allocated(reallocarray(*sources, count + 1, sizeof **sources));
            (*sources)[count] = (struct source){side, reports, job_period(&reports)};
        }
    }
    return count;
}

/* Each source is a run, except that those with only daemons add to every job's. */
static void add_runs(struct comparison *comparison, const struct source *sources, size_t count)
{
    bool has_jobs = false;

    for (size_t i = 0; i < count; i++)
        has_jobs |= sources[i].job.noted != 0;
    for (const struct source *source = sources; source < sources + count; source++) {
        struct survey run = {0};

        if (has_jobs && !source->job.noted)
            continue;
        survey_add_period(&run, &source->reports, source->job, true);
        for (size_t i = 0; i < count && has_jobs; i++)
            if (!sources[i].job.noted)
                survey_add_period(&run, &sources[i].reports, source->job, true);
        if (run.uncut)
            say("leaving out %u of the processes: they are older than their run, and have no log "
                "that tells its time apart",
                run.uncut);
        comparison_add(comparison, source->side, &run, NAN, NAN);
        survey_free(&run);
    }
    for (enum side side = 0; side < SIDES; side++)
        if (!comparison->runs[side])
            die(EXIT_FAILURE, "the logs %s hold no job of release 0.3 or later, but only daemons",
                side_names[side]);
}

static int compare_runs(const struct request *request)
{
    static struct comparison comparison;
    struct source *sources = NULL;
    size_t count = read_sources(request, &sources);

    add_runs(&comparison, sources, count);
    while (count)
        survey_free(&sources[--count].reports);
    free(sources);
    if (request->html) {
        struct page page = page_open_html(request->html, EXIT_FAILURE);

        comparison_show(&comparison, &page);
        page_close_html(&page, request->html, EXIT_FAILURE);
    }
    if (request->json)
        comparison_print_json(&comparison);
    else if (!request->html)
        comparison_show(&comparison, &(struct page){.out = stdout});

    int status = judge(request, &comparison.totals[WITH_SHUNT], comparison_status(&comparison));
    comparison_free(&comparison);
    return status;
}

static int report_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);
    int status =
        request.paths[WITHOUT_SHUNT] ? compare_runs(&request) : report_on_one_run(&request);

    for (enum side side = 0; side < SIDES; side++)
        free_words(request.paths[side]);
    return status;
}

const struct command report_command = {
    .name = "report",
    .operands = "DIRECTORY_OR_LOG...",
    .summary = "Sum up a job or a cluster from its counters or logs",
    .details =
        "    yarn logs -applicationId ID | shunt report -\n\n"
        "It reads the files that SHUNT_STATS_DIR keeps, and the lines that SHUNT_REPORT=on\n"
        "writes to a log. Directories are searched. Other input is skipped with a message.\n\n"
        "With --baseline, each name is one run. A daemon's log adds to them all.\n\n"
        "Exit status: 1 if no counters were found, a file could not be opened, or a baseline\n"
        "was accelerated; 3 if --require was not met, or a comparison has no verdict.\n",
    .options =
        {
            {'b', "baseline", "LOG", "Compare with this run without Shunt; it may repeat"},
            {'j', "json", NULL, "Print JSON"},
            {'H', "html", "FILE", "Write one self-contained page to FILE"},
            {'r', "require", "[=SHARE]", "Fail unless that share, or any byte, was accelerated"},
        },
    .main = report_main,
};
