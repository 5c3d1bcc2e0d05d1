/* shunt off and shunt on: return running processes to TCP, and bring them back. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/timing.h"
#include "config/settings_values.h"
#include "stats/switch_format.h"

#define ANSWER_SECONDS 2.0

struct round {
    uint8_t order;
    unsigned *ordered; /* process ids */
    size_t count;
    unsigned obeyed;
    bool failed;
};

/* The number may go to any file meanwhile, and opening a device has effects. So it is held first.
 */
static int open_if_switch(int folder, const char *name)
{
    char target[sizeof "pipe:"] = "";
    struct stat status;
    int fd = -1;

    /* Only an anonymous pipe is looked at closely, since a file may be on a server that hangs. */
    if (readlinkat(folder, name, target, sizeof target - 1) <= 0 || strcmp(target, "pipe:") != 0)
        return -1;

    int held = openat(folder, name, O_PATH);
    if (held < 0)
        return -1;

    char *path = new_text("/proc/self/fd/%d", held);
    if (fstat(held, &status) == 0 && status.st_mode == SWITCH_PIPE_MODE)
        fd = open(path, O_WRONLY | O_NONBLOCK);
    free(path);
    close(held);
    return fd;
}

/* Returns the writing end, or -1. */
static int open_switch(unsigned pid)
{
    char *path = new_text("/proc/%u/fd", pid);
    DIR *descriptors = opendir(path);
    int fd = -1;

    free(path);
    if (!descriptors)
        return -1;
    for (struct dirent *entry; fd < 0 && (entry = readdir(descriptors));)
        fd = open_if_switch(dirfd(descriptors), entry->d_name);
    closedir(descriptors);
    return fd;
}

static bool has_line(const char *path, const char *start)
{
    FILE *file = fopen(path, "re");
    char line[256];
    bool found = false;

    while (file && !found && fgets(line, sizeof line, file))
        found = value_starts_with(line, start);
    if (file)
        fclose(file);
    return found;
}

/* Anyone may read the names of threads. The first thread has the program's, which may be ours. */
static bool has_service_thread(unsigned pid)
{
    char *pattern = new_text("/proc/%u/task/*/comm", pid);
    glob_t threads = {0};
    bool found = false;

    glob(pattern, GLOB_NOSORT, NULL, &threads);
    for (size_t i = 1; i < threads.gl_pathc && !found; i++)
        found = has_line(threads.gl_pathv[i], "shunt\n");
    globfree(&threads);
    free(pattern);
    return found;
}

/* The owner of /proc/PID's files is root for a process that is not dumpable. */
static bool is_ours(unsigned pid)
{
    char *path = new_text("/proc/%u/status", pid);
    char *line = new_text("Uid:\t%u\t", geteuid());
    bool ours = geteuid() == 0 || has_line(path, line);

    free(line);
    free(path);
    return ours;
}

static bool give_order(struct round *round, unsigned pid)
{
    int fd = open_switch(pid);

    if (fd < 0)
        return false;
    /* A full pipe still has bytes unread, so that is reported as no answer. */
    if (write(fd, &round->order, 1) == 1 || errno == EAGAIN) {
        round->ordered = allocated(reallocarray(round->ordered, round->count + 1, sizeof pid));
        round->ordered[round->count++] = pid;
    }
    close(fd);
    return true;
}

static void say_why_unreached(struct round *round, unsigned pid)
{
    round->failed = true;
    if (kill((pid_t)pid, 0) != 0 && errno == ESRCH)
        say("process %u does not exist", pid);
    else if (!is_ours(pid))
        say("process %u is not yours: ask root", pid);
    else if (!has_service_thread(pid))
        say("process %u is not under Shunt, or none of its connections has qualified yet", pid);
    else
        say("process %u cannot be reached: either it takes root with CAP_SYS_PTRACE, or it runs "
            "Shunt 0.1.0 and must be restarted",
            pid);
}

static void order_all(struct round *round)
{
    enum { START_MS = 100 };
    DIR *processes = opendir("/proc");
    uint64_t pid;

    if (!processes)
        die(EXIT_FAILURE, "cannot read /proc: %m");
    for (struct dirent *entry; (entry = readdir(processes));) {
        if (!value_count(entry->d_name, INT_MAX, &pid) || !is_ours(pid) || give_order(round, pid) ||
            !has_service_thread(pid))
            continue;
        /* The thread starts just before the pipe is made. */
        sleep_ms(START_MS);
        if (!give_order(round, pid) && has_service_thread(pid))
            say_why_unreached(round, pid);
    }
    closedir(processes);
}

static bool is_unread(int fd)
{
    struct pollfd reader_gone = {.fd = fd};
    int unread = 0;

    return ioctl(fd, FIONREAD, &unread) == 0 && unread && poll(&reader_gone, 1, 0) == 0;
}

/* All have had their order by now, so one that is stopped holds up no other. */
static void await_answers(struct round *round)
{
    double until = monotonic_seconds() + ANSWER_SECONDS;

    for (size_t i = 0; i < round->count; i++) {
        int fd = open_switch(round->ordered[i]);

        if (fd < 0)
            continue;
        while (is_unread(fd) && monotonic_seconds() < until)
            sleep_ms(1);
        if (is_unread(fd)) {
            say("process %u does not answer; if it is stopped, it will obey when it continues",
                round->ordered[i]);
            round->failed = true;
        } else {
            round->obeyed++;
        }
        close(fd);
    }
    free(round->ordered);
}

static void change_mark(struct round *round, bool off)
{
    char path[SWITCH_MARK_SIZE];

    switch_mark_path(geteuid(), path);
    if (switch_is_marked(geteuid()) == off)
        return;
    umask(0);
    if ((off ? mkdir(path, SWITCH_MARK_MODE & ALLPERMS) : remove(path)) == 0)
        return;
    round->failed = true;
    if (off)
        say("cannot make %s: %m; so new processes are not covered, unless you put "
            "SHUNT_TRANSPORTS=none in shunt.conf",
            path);
    else
        say("cannot remove %s: %m; so new processes stay on TCP", path);
}

static unsigned read_pid(const char *text)
{
    return (unsigned)read_count("PID", text, 1, INT_MAX);
}

static int flip(int argc, char **argv, bool off)
{
    next_option(argc, argv);

    bool for_all = optind == argc;
    uint8_t own_scope = geteuid() ? SWITCH_USER : SWITCH_HOST;
    struct round round = {.order = for_all ? own_scope : SWITCH_PROCESS};

    if (!off)
        round.order = SWITCH_ON | SWITCH_PROCESS | own_scope | (for_all ? 0 : SWITCH_USER);
    for (int i = optind; i < argc; i++)
        read_pid(argv[i]);
    signal(SIGPIPE, SIG_IGN);
    if (for_all) {
        change_mark(&round, off);
        order_all(&round);
    }
    for (int i = optind; i < argc; i++)
        if (!give_order(&round, read_pid(argv[i])))
            say_why_unreached(&round, read_pid(argv[i]));
    await_answers(&round);
    if (!off && geteuid() && switch_is_marked(0))
        die(EXIT_FAILURE, "root has switched this host off, which holds until root's `shunt on`");
    printf("Shunt is %s for %u running process%s", off ? "off" : "on", round.obeyed,
           round.obeyed == 1 ? "" : "es");
    if (for_all && switch_is_marked(geteuid()) == off)
        printf(", and for %s new ones", geteuid() ? "your" : "this host's");
    puts(".");
    return round.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int off_main(int argc, char **argv)
{
    return flip(argc, argv, true);
}

static int on_main(int argc, char **argv)
{
    return flip(argc, argv, false);
}

#define STATUS "Exit status: 1 if a process could not be reached, or new ones are not covered.\n"

const struct command off_command = {
    .name = "off",
    .operands = "[PID]...",
    .summary = "Return running processes' connections to TCP, with no byte lost",
    .details = "Without a PID it covers all your processes, and new ones until `shunt on`.\n"
               "For root that is the whole host.\n\n" STATUS,
    .main = off_main,
};

const struct command on_command = {
    .name = "on",
    .operands = "[PID]...",
    .summary = "Undo `shunt off`",
    .details =
        "Connections that were fast upgrade again within about ten seconds of traffic.\n\n" STATUS,
    .main = on_main,
};
