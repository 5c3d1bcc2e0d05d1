#include "cli/launch/supervise.h"

#include <fcntl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/cluster.h"
#include "config/settings.h"

/* A shell can outlive the run that started it, and still name that run's directory. */
const char *directory_to_keep(void)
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

void supervise(struct supervision *job)
{
    job->out = job->output ? fopen(job->output, "we") : stderr;
    if (!job->out)
        die(EXIT_CANNOT_PREPARE, "cannot write %s: %m", job->output);
    hold_signals();
    if (!tally_begin(&job->tally, directory_to_keep()))
        exit(EXIT_CANNOT_PREPARE);

    char **command =
        cluster_pass_on(job->command, (const char *[]){"SHUNT_STATS_COPY", "SHUNT_ESTIMATE", NULL});
    int errors = job->follows_job ? relay_open(&job->relay, STDERR_FILENO) : STDERR_FILENO;

    job->tally.keeps_processes = job->follows_job;
    if (!child_start(&job->child, command, (int[]){STDIN_FILENO, STDOUT_FILENO, errors})) {
        tally_end(&job->tally, &job->child);
        exit(EXIT_CANNOT_PREPARE);
    }
    free_words(command);
    if (job->follows_job) {
        close(errors);
        job->child.relay = &job->relay;
    }
    release_inherited_files();
    tally_wait(&job->tally, &job->child);
    if (job->follows_job)
        relay_close(&job->relay);
    tally_end(&job->tally, &job->child);
    job->tally.totals.coverage.work = cluster_work(job->command);
}

bool supervision_never_started(const struct supervision *job)
{
    int status = WIFEXITED(job->child.status) ? WEXITSTATUS(job->child.status) : 0;

    return job->tally.totals.processes == 0 &&
           (status == EXIT_NOT_FOUND || status == EXIT_CANNOT_EXECUTE);
}

void supervision_json(const struct supervision *job, const struct totals *totals, struct json *json)
{
    json_count(json, "processes", totals->processes);
    totals_json(totals, json);
    json_bool(json, "still_running", job->child.left_others);
    json_text(json, "unseen", totals_unseen(totals));
}

int supervision_finish(struct supervision *job)
{
    bool lost = job->output && fclose(job->out) != 0;

    if (lost)
        say("cannot write %s: %m", job->output);
    if (WIFSIGNALED(job->child.status))
        die_by_signal(WTERMSIG(job->child.status));
    if (WEXITSTATUS(job->child.status) != 0)
        return WEXITSTATUS(job->child.status);
    return lost ? EXIT_CANNOT_PREPARE : EXIT_SUCCESS;
}
