#include "cli/launch/stats_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "config/settings.h"
#include "util/compiler.h"

enum {
    OUTER_MODE = 0711,
    STATS_DIR_MODE = 01733, /* any user may add a file, and only we may list them */
};

/* The directory is flat, and descending into what another user put there would not be safe. */
static void remove_files(int outer, const char *name)
{
    int fd = openat(outer, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);

    if (!files)
        return;
    fchmod(fd, 0700);
    for (struct dirent *entry; (entry = readdir(files));)
        unlinkat(fd, entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    closedir(files);
}

/* Takes over `fd`. */
static void remove_outer(int fd, const char *path)
{
    DIR *outer = allocated(fdopendir(fd));

    for (struct dirent *entry; (entry = readdir(outer));) {
        if (entry->d_name[0] == '.')
            continue;
        remove_files(fd, entry->d_name);
        unlinkat(fd, entry->d_name, AT_REMOVEDIR);
    }
    rmdir(path);
    closedir(outer);
}

static int open_outer(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A run that got SIGKILL could not clean up. The mode is set only once the lock is held. */
static void remove_abandoned(const char *parent)
{
    DIR *directory = opendir(parent);
    struct stat status;

    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, STATS_TEMPORARY_PREFIX, strlen(STATS_TEMPORARY_PREFIX)) != 0)
            continue;

        char *path = new_text("%s/%s", parent, entry->d_name);
        int fd = open_outer(path);

        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
            (status.st_mode & ALLPERMS) == OUTER_MODE && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_outer(fd, path);
        else if (fd >= 0)
            close(fd);
        free(path);
    }
    closedir(directory);
}

static bool make_in(struct stats_dir *dir, const char *parent)
{
    char name[33];

    remove_abandoned(parent);
    random_hex(name, sizeof name);
    dir->outer = new_text("%s/" STATS_TEMPORARY_PREFIX "XXXXXX", parent);
    dir->lock = mkdtemp(dir->outer) ? open_outer(dir->outer) : -1;
    dir->directory = new_text("%s/%s", dir->outer, name);
    if (dir->lock >= 0 && flock(dir->lock, LOCK_EX) == 0 && mkdir(dir->directory, 0700) == 0 &&
        chmod(dir->directory, STATS_DIR_MODE) == 0 && fchmod(dir->lock, OUTER_MODE) == 0)
        return true;
    if (dir->lock >= 0)
        remove_outer(dir->lock, dir->outer);
    free(dir->outer);
    free(dir->directory);
    return false;
}

bool stats_dir_make(struct stats_dir *dir)
{
    /* Memory first: on a disk, each write-back makes the next update of a counter fault. */
    const char *parents[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};

    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (parents[i] && parents[i][0] == '/' && make_in(dir, parents[i]))
            return true;
    }
    say("cannot make a directory for counters in /dev/shm, $TMPDIR or /tmp: %m");
    return false;
}

void stats_dir_remove(struct stats_dir *dir)
{
    remove_outer(dir->lock, dir->outer);
    free(dir->outer);
    free(dir->directory);
}
