#include "cli/launch/applications.h"

#include <fcntl.h>
#include <regex.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/counters/gather.h"
#include "cli/counters/period.h"
#include "cli/launch/child.h"
#include "cli/report/summary.h"
#include "cli/timing.h"
#include "config/settings_values.h"

#define NAMESPACE "spark.kubernetes.namespace="
#define IN_A_NAMESPACE "abcdefghijklmnopqrstuvwxyz0123456789-"

/* YARN gathers an application's logs a few seconds after its end. */
enum { FETCH_TRIES = 5, FETCH_PAUSE_MS = 2000 };

bool is_application_id(const char *word)
{
    static regex_t ids;
    static bool is_compiled;

    if (!value_starts_with(word, "app") && !value_starts_with(word, "spark-"))
        return false;
    if (!is_compiled)
        regcomp(&ids, "^(application_[0-9]+_[0-9]+|spark-[0-9a-f]{32}|app-[0-9]{14}-[0-9]+)$",
                REG_EXTENDED | REG_NOSUB);
    is_compiled = true;
    return regexec(&ids, word, 0, NULL, 0) == 0;
}

static bool is_standalone(const char *id)
{
    return value_starts_with(id, "app-");
}

/* A line for the shell, which holds nothing that needs quotes. */
static char *log_command(const char *id, char *const *command)
{
    const char *space = "";

    if (is_standalone(id))
        return new_text("cat \"$SPARK_HOME\"/work/%s/*/stderr", id);
    if (value_starts_with(id, "application_"))
        return new_text("yarn logs -applicationId %s", id);
    for (; *command; command++)
        if (strstr(*command, NAMESPACE))
            space = strstr(*command, NAMESPACE) + strlen(NAMESPACE);
    return new_text("kubectl logs %s%.*s%s--tail=-1 --selector=spark-app-selector=%s",
                    *space ? "--namespace=" : "", (int)strspn(space, IN_A_NAMESPACE), space,
                    *space ? " " : "", id);
}

void applications_add_commands(char *const *ids, char *const *command, const char *file,
                               char ***commands)
{
    for (char *const *id = ids; id && *id; id++) {
        char *line = log_command(*id, command);

        add_word(commands, new_text("%s >%s%s%s", line, id == ids && !is_standalone(*id) ? "" : ">",
                                    file, is_standalone(*id) ? "  # from each worker's host" : ""));
        free(line);
    }
}

/* Returns its exit status. It runs without Shunt, and gives up on a cluster that is silent. */
static int read_logs(const char *line, struct survey *reports)
{
    char *script = new_text("unset LD_PRELOAD; exec timeout --foreground 300 %s", line);
    FILE *log = tmpfile();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct child child;

    if (!log || null < 0)
        die(EXIT_CANNOT_PREPARE, "cannot open a file for the logs: %m");
    if (!child_start(&child, (char *[]){"/bin/sh", "-c", script, NULL},
                     (int[]){null, fileno(log), null}))
        exit(EXIT_CANNOT_PREPARE);
    while (!child_wait(&child, 1))
        continue;
    if (child.interruption)
        die_by_signal(child.interruption);
    fseek(log, 0, SEEK_SET);
    *reports = gather_log(log, line);
    fclose(log);
    close(null);
    free(script);
    return WIFEXITED(child.status) ? WEXITSTATUS(child.status) : EXIT_FAILURE;
}

static bool has_application(const struct survey *run, const char *id)
{
    for (size_t i = 0; i < run->count; i++)
        if (strcmp(run->processes[i].header.application, id) == 0)
            return true;
    return false;
}

/* Executors dial their driver, which thus knows of their hosts. */
static bool has_every_host(struct survey *run)
{
    struct summary summary = summary_of(run);
    bool has_unseen_callers = summary.has_unseen_callers;

    summary_free(&summary);
    return !has_unseen_callers;
}

static bool fetch(const char *id, char *const *command, struct survey *run)
{
    char *line = log_command(id, command);
    int status = EXIT_FAILURE;
    bool is_whole = false;

    for (unsigned tries = 0; tries < FETCH_TRIES && status != EXIT_NOT_FOUND && !is_whole;
         tries++) {
        struct survey reports = {0};

        sleep_ms(tries ? FETCH_PAUSE_MS : 0);
        status = is_standalone(id) ? EXIT_NOT_FOUND : read_logs(line, &reports);
        survey_add_period(run, &reports, (struct lifetime){0}, false);
        survey_free(&reports);
        is_whole = has_application(run, id) && has_every_host(run);
    }
    if (status != EXIT_SUCCESS && status != EXIT_NOT_FOUND && !is_whole)
        say("`%s` failed, with status %d", line, status);
    free(line);
    /* Others than executors may dial a driver, as for its web pages. */
    return is_whole || (status == EXIT_SUCCESS && has_application(run, id));
}

bool applications_fetch(char *const *ids, char *const *command, struct survey *run)
{
    bool covers_all = true;

    for (; ids && *ids; ids++)
        covers_all &= fetch(*ids, command, run);
    return covers_all;
}
