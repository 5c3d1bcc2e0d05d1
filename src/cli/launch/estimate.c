/* shunt estimate: watches a command on TCP, and says what Shunt could save it. */
#include <sys/param.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/applications.h"
#include "cli/launch/preload.h"
#include "cli/launch/supervise.h"
#include "cli/report/forecast.h"
#include "cli/timing.h"
#include "config/settings_table.h"

/* The counters miss processes without sockets, and the kernel those that are not descendants. */
static struct summary summary_of_job(struct supervision *job)
{
    uint64_t cpu = (uint64_t)(children_cpu_seconds() * 1e9);
    char **ids = job->relay.applications;
    struct survey *run = &job->tally.survey;
    bool is_covered = applications_fetch(ids, job->command, run);
    struct summary summary = summary_of(run);

    summary.is_estimate = true;
    summary.watched.cpu.in_all = MAX(summary.watched.cpu.in_all, cpu + cpu_of_non_descendants(run));
    summary.totals.coverage.work = is_covered ? job->tally.totals.coverage.work : WORK_UNSEEN;
    if (ids && totals_miss_executors(&summary.totals)) {
        applications_add_commands(ids, job->command, "estimate.log", &summary.commands);
        add_word(&summary.commands, new_text("shunt report estimate.log"));
    }
    return summary;
}

static void summarise(struct supervision *job, bool as_json, const char *html)
{
    struct summary summary = summary_of_job(job);
    struct json json = {.out = job->out};

    if (as_json) {
        json_begin_object(&json, NULL);
        supervision_json(job, &summary.totals, &json);
        forecast_json(&summary, &json);
        json_words(&json, "commands", summary.commands);
        json_end_object(&json);
    } else if (!supervision_never_started(job)) {
        summary_show(&summary, &(struct page){.out = job->out});
    }
    if (html) {
        struct page page = page_open_html(html, EXIT_CANNOT_PREPARE);

        summary_show(&summary, &page);
        page_close_html(&page, html, EXIT_CANNOT_PREPARE);
    }
    summary_free(&summary);
    survey_free(&job->tally.survey);
    free_words(job->relay.applications);
}

static int estimate_main(int argc, char **argv)
{
    struct supervision job = {.follows_job = true};
    const char *html = NULL;
    bool as_json = false;

    for (int option; (option = next_option(argc, argv));) {
        as_json |= option == 'j';
        if (option == 'o')
            job.output = optarg;
        if (option == 'H')
            html = optarg;
    }
    if (html && strcmp(html, "-") == 0)
        usage_error("--html needs a file, since standard output is the command's");
    if (optind == argc)
        usage_error("name a command to watch, as in `shunt estimate -- ./workload.sh`");
    job.command = argv + optind;
    setenv("SHUNT_ESTIMATE", "on", 1);
    setenv("SHUNT_STATS", "on", 1);
    setenv("SHUNT_TRANSPORTS", setting_named("SHUNT_TRANSPORTS")->initial, 1);
    preload_prepare(job.command[0]);
    preload_add();
    supervise(&job);
    summarise(&job, as_json, html);
    return supervision_finish(&job);
}

const struct command estimate_command = {
    .name = "estimate",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "Watch a command on TCP, and say what Shunt could save it",
    .details =
        "It needs no RDMA and no secret, and accelerates nothing. The forecast goes to\n"
        "standard error. For Spark, add the options that `shunt spark-conf` prints. The\n"
        "logs of a job on a cluster are fetched with `yarn` or `kubectl`.\n\n"
        "Exit status: the command's; 125 if Shunt could not be set up or write FILE; 126 or\n"
        "127 if the command could not be run or found.\n",
    .takes_command = true,
    .options =
        {
            {'j', "json", NULL, "Print the forecast as JSON"},
            {'H', "html", "FILE", "Also write it as one self-contained page"},
            {'o', "output", "FILE", "Write the forecast to FILE"},
        },
    .main = estimate_main,
};
