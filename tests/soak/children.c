#include "children.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "script.h"
#include "support.h"

enum { WORDS_MAX = 10, VARIABLES_MAX = 512, HEIR_FD = 3, FDS_MAX = 256 };

static void check_status(int status)
{
    if (status)
        fail("a child ended with the wait status %#x", status);
}

static void await(pid_t child)
{
    int status = 0;

    doing("waitpid", child);
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            fail("waitpid: %m");
    check_status(status);
}

static void run_by_system(const struct step *step, const char *arguments)
{
    char command[256];

    snprintf(command, sizeof command, "%s exec \"$" PROGRAM_VARIABLE "\" %s",
             step->is_plain ? "" : "LD_PRELOAD=\"$" LIBRARY_VARIABLE "\"", arguments);
    check_status(CHECK(system(command)));
}

static pid_t spawn(const struct end *end, const struct step *step, char *arguments)
{
    char *words[WORDS_MAX] = {getenv(PROGRAM_VARIABLE)};
    char preload[sizeof "LD_PRELOAD=" + PATH_MAX];
    char *variables[VARIABLES_MAX] = {preload};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;

    for (size_t i = 1; arguments && i + 1 < WORDS_MAX; i++)
        words[i] = strsep(&arguments, " ");
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s",
             step->is_plain ? "" : getenv(LIBRARY_VARIABLE));
    for (size_t i = 0; environ[i] && i + 2 < VARIABLES_MAX; i++)
        variables[i + 1] = environ[i];
    posix_spawn_file_actions_init(&actions);
    if (step->child == BY_SPAWN_DUP2)
        posix_spawn_file_actions_adddup2(&actions, end->fd, HEIR_FD);
    doing("posix_spawn", 0);
    if (!words[0] || (errno = posix_spawn(&child, words[0], &actions, NULL, words, variables)))
        fail("posix_spawn: %m");
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

void children_start_idle(struct end *end, const struct step *step)
{
    char arguments[32];

    snprintf(arguments, sizeof arguments, "idle %u", step->us);
    if (step->child == BY_SYSTEM) {
        run_by_system(step, arguments);
        return;
    }
    if (end->idle_count == IDLE_CHILDREN_MAX)
        children_await_idle(end);

    pid_t child = step->child == BY_FORK ? CHECK(fork()) : spawn(end, step, arguments);
    if (!child) {
        sleep_us(step->us);
        _exit(0);
    }
    end->idle_children[end->idle_count++] = child;
}

void children_await_idle(struct end *end)
{
    while (end->idle_count)
        await(end->idle_children[--end->idle_count]);
}

/* Two children that each held the other's socket would wait for EOF for ever, on TCP too. */
static void close_other_sockets(int kept)
{
    for (int fd = STDERR_FILENO + 1; fd < FDS_MAX; fd++)
        if (fd != kept)
            close(fd);
}

static void carry_on(struct end *end, unsigned first, unsigned limit)
{
    close_other_sockets(end->fd);
    end->idle_count = 0;
    script_run(end, first, limit);
    children_await_idle(end);
}

/* Returns the child, or 0 if it has ended already. */
static pid_t start_heir(struct end *end, const struct step *step, unsigned first, unsigned limit)
{
    char arguments[96];

    if (step->child == BY_FORK) {
        pid_t child = CHECK(fork());

        if (child)
            return child;
        carry_on(end, first, limit);
        _exit(0);
    }
    snprintf(arguments, sizeof arguments, "heir %u %u %d %u %u %d", end->conversation, end->number,
             end->side, first, limit, step->child == BY_SPAWN_DUP2 ? HEIR_FD : end->fd);
    if (step->child != BY_SPAWN_DUP2)
        CHECK(fcntl(end->fd, F_SETFD, 0));
    if (step->child != BY_SYSTEM)
        return spawn(end, step, arguments);
    run_by_system(step, arguments);
    return 0;
}

void children_delegate(struct end *end, const struct step *step, unsigned first, unsigned limit)
{
    pid_t child = start_heir(end, step, first, limit);

    if (step->action == DO_GIVE)
        CHECK(close(end->fd));
    if (child)
        await(child);
    end->progress->activities[RECEIVING].thread = gettid();
    /* The child has used up what was ready, and an edge comes only after EAGAIN. */
    end->waiter.ready = end->waiter.way == WAIT_EDGE ? POLLIN | POLLOUT : 0;
}

int heir_main(char **arguments)
{
    struct end end = end_at(atoi(arguments[0]), atoi(arguments[1]), atoi(arguments[2]));

    end.fd = atoi(arguments[5]);
    carry_on(&end, atoi(arguments[3]), atoi(arguments[4]));
    return 0;
}
