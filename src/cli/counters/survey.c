#include "cli/counters/survey.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/counters/figures.h"
#include "cli/counters/socket_addresses.h"
#include "cli/output/text.h"
#include "cli/timing.h"
#include "config/settings_values.h"

#define FILE_PATTERN "shunt-*" COUNTERS_FILE_SUFFIX
#define BRANCH_PATTERN SURVEY_BRANCH_PREFIX "*"

enum { LARGEST_FILE = 512 << 20, READ_ATTEMPTS = 4 };

static void report_fault(struct survey *survey, const char *path, const char *fault)
{
    char *shown = printable(path);

    say("cannot read %s: %s", shown, fault);
    free(shown);
    survey->faults++;
}

void survey_report_fault(struct survey *survey, const char *path, int error)
{
    report_fault(survey, path,
                 error == ELOOP    ? "it is a symbolic link"
                 : error == EACCES ? "Permission denied. Users share their counters in a "
                                     "directory with the set-group-ID bit, such as mode 3770"
                                   : strerror(error));
}

/* A connection that closes moves from its record to the header, and a copy could miss both. */
static bool changed_since(int fd, const struct counters_header *header)
{
    struct counters_header again;

    if (pread(fd, &again, sizeof again, 0) != sizeof again)
        return false;
    closing_undo_totals(&again);
    return again.closing.steps != header->closing.steps ||
           memcmp(&again.closed_bytes, &header->closed_bytes, sizeof again.closed_bytes) != 0 ||
           memcmp(&again.replayed, &header->replayed, sizeof again.replayed) != 0;
}

/* It copies rather than maps, since the file's owner can shrink it. Returns NULL or the fault. */
static const char *read_snapshot(int fd, struct snapshot *snapshot, bool *unfinished)
{
    for (unsigned attempts = READ_ATTEMPTS;;) {
        struct stat status;

        if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
            return "it is not a regular file";
        if (status.st_size > LARGEST_FILE)
            return "it is too large to be a counter file";

        char *bytes = allocated(malloc(status.st_size + 1));
        ssize_t size = pread(fd, bytes, status.st_size, 0);

        if (size < 0) {
            free(bytes);
            return strerror(errno);
        }

        enum snapshot_fault fault = snapshot_parse(snapshot, bytes, size);

        free(bytes);
        *unfinished = fault == SNAPSHOT_UNFINISHED;
        if (--attempts > 0 && fault == SNAPSHOT_TRUNCATED)
            continue; /* it may have grown since fstat */
        if (fault != SNAPSHOT_OK)
            return snapshot_fault_text(fault);
        if (attempts == 0 || !changed_since(fd, &snapshot->header))
            return NULL;
        snapshot_free(snapshot);
    }
}

static bool is_locked(int fd)
{
    struct flock lock = {.l_type = F_RDLCK};

    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool survey_read_file(struct survey *survey, const char *path, int flags, struct snapshot *snapshot)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags);
    bool unfinished = false;

    if (fd < 0) {
        if (errno != ENOENT && errno != ESRCH)
            survey_report_fault(survey, path, errno);
        return false;
    }

    const char *fault = read_snapshot(fd, snapshot, &unfinished);

    if (!fault)
        snapshot->is_locked = is_locked(fd);
    close(fd);
    if (fault && !unfinished)
        report_fault(survey, path, fault);
    return !fault;
}

void survey_keep(struct survey *survey, const struct snapshot *snapshot)
{
    survey->processes =
        allocated(reallocarray(survey->processes, survey->count + 1, sizeof *snapshot));
    survey->processes[survey->count++] = *snapshot;
}

static int by_pid_then_age(const void *left, const void *right)
{
    const struct counters_header *a = &((const struct snapshot *)left)->header;
    const struct counters_header *b = &((const struct snapshot *)right)->header;

    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->started > b->started) - (a->started < b->started);
}

static struct survey finished(struct survey survey)
{
    if (survey.count > 1)
        qsort(survey.processes, survey.count, sizeof *survey.processes, by_pid_then_age);
    survey.taken = monotonic_seconds();
    return survey;
}

/* The number by which a process knows itself, which differs inside a container. */
static unsigned long own_pid(unsigned pid)
{
    char *path = new_text("/proc/%u/status", pid);
    FILE *status = fopen(path, "re");
    unsigned long innermost = pid;
    char line[512];

    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "NSpid:\t", strlen("NSpid:\t")) == 0)
            innermost = strtoul(strrchr(line, '\t'), NULL, 10);
    }
    if (status)
        fclose(status);
    free(path);
    return innermost;
}

static bool leads_to_counters(DIR *descriptors, const char *name)
{
    char target[PATH_MAX] = "";
    struct stat status;

    if (readlinkat(dirfd(descriptors), name, target, sizeof target - 1) < 0)
        return false;
    if (fnmatch("/memfd:" COUNTERS_MEMFD_NAME " (deleted)", target, 0) != 0 &&
        fnmatch("*/" FILE_PATTERN, target, 0) != 0 &&
        fnmatch("*/" FILE_PATTERN " (deleted)", target, 0) != 0)
        return false;
    return fstatat(dirfd(descriptors), name, &status, 0) == 0 && S_ISREG(status.st_mode);
}

static void survey_process(struct survey *survey, unsigned pid)
{
    char path[sizeof "/proc/4294967295/fd/" + NAME_MAX];
    int length = snprintf(path, sizeof path, "/proc/%u/fd/", pid);
    DIR *descriptors = opendir(path);
    struct snapshot snapshot;

    if (!descriptors)
        return;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        snprintf(path + length, sizeof path - length, "%s", entry->d_name);
        if (!leads_to_counters(descriptors, entry->d_name) ||
            !survey_read_file(survey, path, 0, &snapshot))
            continue;
        /* A reader, or a child just forked, holds counters that are not its own. */
        if (snapshot.header.pid == own_pid(pid)) {
            snapshot.header.pid = pid;
            survey_keep(survey, &snapshot);
            break;
        }
        snapshot_free(&snapshot);
    }
    closedir(descriptors);
}

struct survey survey_live(void)
{
    struct survey survey = {0};
    DIR *processes = opendir("/proc");
    uint64_t pid;

    if (!processes)
        die(EXIT_FAILURE, "cannot read /proc: %s", strerror(errno));
    for (struct dirent *entry; (entry = readdir(processes));) {
        if (value_count(entry->d_name, INT_MAX, &pid))
            survey_process(&survey, pid);
    }
    closedir(processes);
    survey = finished(survey);
    fill_in_socket_addresses(survey.processes, survey.count);
    return survey;
}

static bool process_has_ended(const char *file_name)
{
    long pid = strtol(file_name + strlen("shunt-"), NULL, 10);

    return pid > 0 && pid <= INT_MAX && kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}

bool survey_reads(const char *name)
{
    return fnmatch(FILE_PATTERN, name, 0) == 0 || fnmatch(BRANCH_PATTERN, name, 0) == 0;
}

/* False if its process still runs, perhaps in another namespace, and `ended_only` rules it out. */
static bool add_file(struct survey *survey, const char *path, bool ended_only)
{
    struct snapshot snapshot = {0};

    if (!survey_read_file(survey, path, O_NOFOLLOW, &snapshot))
        return true;
    if (snapshot.is_locked && ended_only) {
        snapshot_free(&snapshot);
        return false;
    }
    if (!snapshot.is_locked && snapshot.header.flags & COUNTERS_LOCKED)
        snapshot_close_all(&snapshot);
    survey_keep(survey, &snapshot);
    return true;
}

static void add_directory(struct survey *survey, const char *path, bool is_branch)
{
    DIR *directory = opendir(path);
    struct stat status;

    if (!directory) {
        if (!is_branch || errno != ENOENT)
            report_fault(survey, path, strerror(errno));
        return;
    }
    for (struct dirent *entry; (entry = readdir(directory));) {
        char *inside = new_text("%s/%s", path, entry->d_name);

        if (fnmatch(FILE_PATTERN, entry->d_name, 0) == 0)
            add_file(survey, inside, false);
        else if (survey_reads(entry->d_name) && lstat(inside, &status) == 0 &&
                 S_ISDIR(status.st_mode))
            add_directory(survey, inside, true);
        free(inside);
    }
    closedir(directory);
}

struct survey survey_directory(const char *path)
{
    struct survey survey = {0};

    add_directory(&survey, path, false);
    return finished(survey);
}

struct survey survey_reap_directory(const char *path)
{
    struct survey survey = {0};
    DIR *directory = opendir(path);

    if (!directory)
        return survey;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (fnmatch(FILE_PATTERN, entry->d_name, 0) != 0 || !process_has_ended(entry->d_name))
            continue;

        char *file = new_text("%s/%s", path, entry->d_name);

        if (add_file(&survey, file, true))
            unlink(file);
        free(file);
    }
    closedir(directory);
    return survey;
}

uint64_t cpu_of_non_descendants(const struct survey *survey)
{
    uint64_t cpu = 0;

    for (size_t i = 0; i < survey->count; i++)
        if (!(survey->processes[i].header.flags & COUNTERS_DESCENDANT))
            add_to(&cpu, survey->processes[i].header.cpu.in_all);
    return cpu;
}

void survey_measure_rates(struct survey *now, const struct survey *before)
{
    for (size_t i = 0; i < now->count && before->count > 0; i++) {
        const struct snapshot *earlier = bsearch(&now->processes[i], before->processes,
                                                 before->count, sizeof *earlier, by_pid_then_age);

        if (earlier)
            snapshot_measure_rates(&now->processes[i], earlier, now->taken - before->taken);
    }
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        snapshot_free(&survey->processes[i]);
    free(survey->processes);
    *survey = (struct survey){0};
}
