#include "cli/tally.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/survey.h"
#include "cli/text.h"

#define SHELL_PREFIX "shunt-run-"

enum {
    SHELL_MODE = 0711,
    DROP_BOX_MODE = 01733, /* any user may add a file, and only we may list them */
    REAP_SECONDS = 5,
};

/* The directory is flat, and descending into what another user put there would not be safe. */
static void remove_files(int shell, const char *name)
{
    int fd = openat(shell, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);

    if (!files)
        return;
    fchmod(fd, 0700);
    for (struct dirent *entry; (entry = readdir(files));)
        unlinkat(fd, entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    closedir(files);
}

/* Takes over `fd`. */
static void remove_shell(int fd, const char *path)
{
    DIR *shell = allocated(fdopendir(fd));

    for (struct dirent *entry; (entry = readdir(shell));) {
        if (entry->d_name[0] == '.')
            continue;
        remove_files(fd, entry->d_name);
        unlinkat(fd, entry->d_name, AT_REMOVEDIR);
    }
    rmdir(path);
    closedir(shell);
}

static int open_shell(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A run that got SIGKILL could not clean up. A shell takes its mode only once it is locked. */
static void remove_abandoned_shells(const char *parent)
{
    DIR *directory = opendir(parent);
    struct stat status;

    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, SHELL_PREFIX, strlen(SHELL_PREFIX)) != 0)
            continue;

        char *path = new_text("%s/%s", parent, entry->d_name);
        int fd = open_shell(path);

        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
            (status.st_mode & ALLPERMS) == SHELL_MODE && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_shell(fd, path);
        else if (fd >= 0)
            close(fd);
        free(path);
    }
    closedir(directory);
}

/*
 * Children that drop their privileges must be able to write, and strangers must not. So the
 * directory is open to all, but has a secret name inside a shell that nobody else can list.
 */
static bool make_temporary(struct tally *tally, const char *parent)
{
    char name[33];

    remove_abandoned_shells(parent);
    random_hex(name, sizeof name);
    tally->shell = new_text("%s/" SHELL_PREFIX "XXXXXX", parent);
    tally->lock = mkdtemp(tally->shell) ? open_shell(tally->shell) : -1;
    tally->directory = new_text("%s/%s", tally->shell, name);
    if (tally->lock >= 0 && flock(tally->lock, LOCK_EX) == 0 &&
        mkdir(tally->directory, 0700) == 0 && chmod(tally->directory, DROP_BOX_MODE) == 0 &&
        fchmod(tally->lock, SHELL_MODE) == 0)
        return true;
    if (tally->lock >= 0)
        remove_shell(tally->lock, tally->shell);
    free(tally->shell);
    free(tally->directory);
    return false;
}

static bool use_temporary(struct tally *tally)
{
    /* Memory first: on a disk, each write-back makes the next update of a counter fault. */
    const char *parents[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};

    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (parents[i] && parents[i][0] == '/' && make_temporary(tally, parents[i]))
            return true;
    }
    say("cannot make a directory for counters in /dev/shm, $TMPDIR or /tmp: %m");
    return false;
}

static bool use_own(struct tally *tally, const char *path)
{
    struct timespec now;
    char *inside = new_text("%s/.", path);
    bool usable = (mkdir(path, 0700) == 0 || errno == EEXIST) && access(inside, R_OK | W_OK) == 0;

    free(inside);
    if (!usable) {
        say("cannot use SHUNT_STATS_DIR, %s: %m", path);
        return false;
    }
    clock_gettime(CLOCK_REALTIME, &now);
    tally->since = now.tv_sec * 1000000000ULL + now.tv_nsec;
    tally->directory = new_text("%s", path);
    return true;
}

bool tally_begin(struct tally *tally, const char *own)
{
    *tally = (struct tally){0};
    if (!(*own ? use_own(tally, own) : use_temporary(tally)))
        return false;
    setenv("SHUNT_STATS_DIR", tally->directory, 1);
    return true;
}

static void add_survey(struct tally *tally, struct survey survey)
{
    for (size_t i = 0; i < survey.count; i++)
        totals_add(&tally->totals, &survey.processes[i]);
    survey_free(&survey);
}

void tally_wait(struct tally *tally, struct child *child)
{
    while (!child_wait(child, REAP_SECONDS)) {
        if (tally->shell && access(tally->directory, F_OK) == 0)
            add_survey(tally, survey_reap_directory(tally->directory));
    }
}

void tally_end(struct tally *tally)
{
    add_survey(tally, survey_directory(tally->directory, tally->since));
    if (tally->shell)
        remove_shell(tally->lock, tally->shell);
    free(tally->shell);
    free(tally->directory);
}
