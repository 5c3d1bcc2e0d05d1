#include "cli/launch/tally.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/counters/survey.h"
#include "cli/ownership.h"
#include "config/settings.h"

enum { REAP_SECONDS = 5 };

/* Children that change user may write to it exactly if they may write to its parent. */
static void copy_permissions(const char *branch, const char *parent)
{
    int fd = open(branch, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return;
    if (stat(parent, &status) == 0)
        copy_owner_and_mode(fd, &status, ALLPERMS);
    close(fd);
}

static bool refuse(const char *own)
{
    say("cannot use SHUNT_STATS_DIR, %s: %m", own);
    return false;
}

bool tally_make_directory(const char *own)
{
    return mkdir(own, 0700) == 0 || errno == EEXIST || refuse(own);
}

/* Other runs may be writing to the user's directory, and their bytes must not count here. */
static char *make_branch(const char *own)
{
    char *branch = new_text("%s/" SURVEY_BRANCH_PREFIX "XXXXXX", own);

    if (!tally_make_directory(own) || !(mkdtemp(branch) || refuse(own))) {
        free(branch);
        return NULL;
    }
    copy_permissions(branch, own);
    return branch;
}

/* An executor's copy gives way to its own file. */
static void move_to_parent(const char *branch, bool discards)
{
    int fd = open(branch, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);

    if (!files)
        return;
    for (struct dirent *entry; (entry = readdir(files));) {
        char *above = new_text("../%s", entry->d_name);

        if (survey_reads(entry->d_name) && (discards || faccessat(fd, above, F_OK, 0) == 0))
            unlinkat(fd, entry->d_name, 0);
        else if (survey_reads(entry->d_name))
            renameat(fd, entry->d_name, fd, above);
        free(above);
    }
    closedir(files);
}

static const char *directory_of(const struct tally *tally)
{
    return tally->branch ? tally->branch : tally->box.directory;
}

bool tally_begin(struct tally *tally, const char *own)
{
    *tally = (struct tally){.branch = *own ? make_branch(own) : NULL};
    if (*own ? !tally->branch : !stats_dir_make(&tally->box))
        return false;
    setenv("SHUNT_STATS_DIR", directory_of(tally), 1);
    setenv("SHUNT_STATS_COPY", directory_of(tally), 1);
    return true;
}

static void add_survey(struct tally *tally, struct survey survey)
{
    for (size_t i = 0; i < survey.count; i++) {
        totals_add(&tally->totals, &survey.processes[i]);
        snapshot_close_all(&survey.processes[i]);
    }
    if (tally->keeps_processes) {
        for (size_t i = 0; i < survey.count; i++)
            survey_keep(&tally->survey, &survey.processes[i]);
        survey.count = 0;
    }
    survey_free(&survey);
}

void tally_wait(struct tally *tally, struct child *child)
{
    while (!child_wait(child, REAP_SECONDS)) {
        if (!tally->branch)
            add_survey(tally, survey_reap_directory(tally->box.directory));
    }
}

void tally_end(struct tally *tally, const struct child *child)
{
    add_survey(tally, survey_directory(directory_of(tally)));
    if (!tally->branch) {
        stats_dir_remove(&tally->box);
        return;
    }
    move_to_parent(tally->branch, tally->discards);
    /* A daemon may yet want to keep its counters there. */
    if (!child->left_others || settings_stats_dir_is_temporary())
        rmdir(tally->branch);
    free(tally->branch);
}
