/* shunt run: a command under the preload, then what became of its connections. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/preload.h"
#include "cli/launch/supervise.h"
#include "cli/report/requirement.h"
#include "config/settings.h"

struct request {
    struct requirement require;
    bool quiet;
    bool json;
    const char *output;
    char **command;
};

static struct request read_request(int argc, char **argv)
{
    struct request request = {0};

    for (int option; (option = next_option(argc, argv));) {
        request.quiet |= option == 'q';
        request.json |= option == 'j';
        if (option == 'r')
            request.require = requirement_read(argc, argv);
        if (option == 'o')
            request.output = optarg;
    }
    if (optind == argc)
        usage_error("name a command to run, as in `shunt run -- redis-server`");
    if (request.quiet && (request.json || request.output))
        usage_error("--quiet goes with neither --json nor --output");
    request.command = argv + optind;
    return request;
}

static void summarise(const struct request *request, const struct supervision *job)
{
    const struct totals *totals = &job->tally.totals;
    const char *unseen = totals_unseen(totals);

    if (request->json) {
        struct json json = {.out = job->out};

        json_begin_object(&json, NULL);
        supervision_json(job, totals, &json);
        json_end_object(&json);
        return;
    }
    totals_print(totals, job->out, "shunt: ");
    if (unseen)
        fprintf(job->out, "shunt: %s%s\n", unseen,
                totals_miss_executors(totals) ? " Give their logs to `shunt report`." : "");
    if (job->child.left_others)
        fputs("shunt: some processes are still running; `shunt stat` shows them\n", job->out);
}

static int run_and_judge(const struct request *request)
{
    struct supervision job = {.command = request->command, .output = request->output};

    supervise(&job);

    const char *failure = requirement_failure(&request->require, &job.tally.totals);
    if ((!request->quiet || failure) && (request->json || !supervision_never_started(&job)))
        summarise(request, &job);

    int status = supervision_finish(&job);
    if (status != EXIT_SUCCESS || !failure)
        return status;
    if (!request->json || request->output)
        say("--require: %s", failure);
    return EXIT_NOT_ACCELERATED;
}

static int run_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);

    preload_prepare(request.command[0]);
    if (!settings.stats && (request.require.given || request.json || request.output))
        usage_error("SHUNT_STATS is off, so there is nothing to report or require");
    preload_add();
    if (settings.stats && (!request.quiet || request.require.given))
        return run_and_judge(&request);
    if (settings.stats && *directory_to_keep() && !tally_make_directory(directory_to_keep()))
        return EXIT_CANNOT_PREPARE;
    execute(request.command);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "Run a command under Shunt, and say what was accelerated",
    .details = "The summary goes to standard error. It covers the command, its descendants, and\n"
               "Spark's executors on this host or on those that share SHUNT_STATS_DIR. Both ends\n"
               "of a connection must run under Shunt.\n\n"
               "Exit status: the command's; 3 if it succeeded but --require was not met; 125 if\n"
               "Shunt could not be set up or write FILE; 126 or 127 if the command could not be\n"
               "run or found.\n",
    .takes_command = true,
    .options =
        {
            {'r', "require", "[=SHARE]", "Fail unless that share, or any byte, was accelerated"},
            {'q', "quiet", NULL, "Print no summary"},
            {'j', "json", NULL, "Print the summary as JSON"},
            {'o', "output", "FILE", "Write the summary to FILE"},
        },
    .main = run_main,
};
