/* shunt run: a command under the preload, then what became of its connections. */
#include <fcntl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/preload.h"
#include "cli/tally.h"
#include "config/settings.h"

struct request {
    bool require;
    bool quiet;
    bool json;
    const char *output;
    char **command;
};

static struct request read_request(int argc, char **argv)
{
    struct request request = {0};

    for (int option; (option = next_option(argc, argv));) {
        request.require |= option == 'r';
        request.quiet |= option == 'q';
        request.json |= option == 'j';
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

static void summarise(const struct request *request, const struct totals *totals,
                      const struct child *child, FILE *out)
{
    if (request->json) {
        struct json json = {.out = out};

        json_begin_object(&json, NULL);
        json_count(&json, "processes", totals->processes);
        totals_json(totals, &json);
        json_bool(&json, "still_running", child->left_others);
        json_end_object(&json);
        return;
    }
    totals_print(totals, out, "shunt: ");
    if (child->left_others)
        fputs("shunt: some processes are still running; `shunt stat` shows them\n", out);
}

static bool never_started(const struct child *child, const struct totals *totals)
{
    int status = WIFEXITED(child->status) ? WEXITSTATUS(child->status) : 0;

    return totals->processes == 0 && (status == EXIT_NOT_FOUND || status == EXIT_CANNOT_EXECUTE);
}

/* A shell can outlive the run that started it, and still name that run's directory. */
static const char *directory_to_keep(void)
{
    bool stale = settings_stats_dir_is_temporary() && access(settings.stats_dir, F_OK) != 0;

    return stale ? "" : settings.stats_dir;
}

/* Whoever is at the other end of a pipe or socket must see it close when the command closes it. */
static void release_inherited_files(void)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = 0; fd < FD_SETSIZE; fd++)
        if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            dup2(nothing, fd);
    close(nothing);
}

static int supervise(const struct request *request)
{
    FILE *out = request->output ? fopen(request->output, "we") : stderr;
    struct tally tally;
    struct child child;

    if (!out)
        die(EXIT_CANNOT_PREPARE, "cannot write %s: %m", request->output);
    hold_signals();
    if (!tally_begin(&tally, directory_to_keep()))
        exit(EXIT_CANNOT_PREPARE);
    if (!child_start(&child, request->command, NULL)) {
        tally_end(&tally, &child);
        exit(EXIT_CANNOT_PREPARE);
    }
    release_inherited_files();
    tally_wait(&tally, &child);
    tally_end(&tally, &child);

    bool unmet = request->require && totals_fast_bytes(&tally.totals) == 0;

    if ((!request->quiet || unmet) && (request->json || !never_started(&child, &tally.totals)))
        summarise(request, &tally.totals, &child, out);

    bool lost = request->output && fclose(out) != 0;

    if (lost)
        say("cannot write %s: %m", request->output);
    if (WIFSIGNALED(child.status))
        die_by_signal(WTERMSIG(child.status));
    if (WEXITSTATUS(child.status) != 0)
        return WEXITSTATUS(child.status);
    if (!unmet)
        return lost ? EXIT_CANNOT_PREPARE : EXIT_SUCCESS;
    if (!request->json || request->output)
        say("--require: nothing was accelerated");
    return EXIT_NOT_ACCELERATED;
}

static int run_main(int argc, char **argv)
{
    struct request request = read_request(argc, argv);

    settings_read(environ, NULL); /* the library will complain of faulty ones */
    if (!settings.stats && (request.require || request.json || request.output))
        usage_error("SHUNT_STATS is off, so there is nothing to report or require");
    if (library_problem())
        die(EXIT_CANNOT_PREPARE, "%s", library_problem());
    preload_add();
    warn_if_preload_is_ignored(request.command[0]);
    if (settings.stats && (!request.quiet || request.require))
        return supervise(&request);
    if (settings.stats && *directory_to_keep() && !tally_make_directory(directory_to_keep()))
        return EXIT_CANNOT_PREPARE;
    execute(request.command);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "Run a command under Shunt, and say what was accelerated",
    .details = "The summary covers the command and its descendants, and goes to standard error.\n"
               "Both ends of a connection must run under Shunt.\n\n"
               "Exit status: the command's; 3 if it succeeded but --require was not met; 125 if\n"
               "Shunt could not be set up or write FILE; 126 or 127 if the command could not be\n"
               "run or found.\n",
    .takes_command = true,
    .options =
        {
            {'r', "require", NULL, "Fail if nothing was accelerated"},
            {'q', "quiet", NULL, "Print no summary"},
            {'j', "json", NULL, "Print the summary as JSON"},
            {'o', "output", "FILE", "Write the summary to FILE"},
        },
    .main = run_main,
};
