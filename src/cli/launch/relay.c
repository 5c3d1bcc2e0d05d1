#include "cli/launch/relay.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/applications.h"

enum { PIPE_SIZE = 65536 };

int relay_open(struct relay *relay, int sink)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        die(EXIT_CANNOT_PREPARE, "cannot make a pipe: %m");
    fcntl(ends[0], F_SETOWN, getpid());
    fcntl(ends[0], F_SETFL, O_NONBLOCK | O_ASYNC);
    *relay = (struct relay){.source = ends[0], .sink = sink};
    return ends[1];
}

static void take_word(struct relay *relay)
{
    relay->recent[relay->recent_size] = '\0';
    relay->recent_size = 0;
    if (!is_application_id(relay->recent))
        return;
    for (char **known = relay->applications; known && *known; known++)
        if (strcmp(*known, relay->recent) == 0)
            return;
    add_word(&relay->applications, new_text("%s", relay->recent));
}

static ssize_t copy_once(struct relay *relay)
{
    static char bytes[PIPE_SIZE];
    ssize_t size = read(relay->source, bytes, sizeof bytes);

    for (ssize_t done = 0, written = 0; done < size && written >= 0; done += written)
        written = write(relay->sink, bytes + done, size - done);
    for (ssize_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)bytes[i]) && bytes[i] != '_' && bytes[i] != '-')
            take_word(relay);
        else if (relay->recent_size < sizeof relay->recent - 1)
            relay->recent[relay->recent_size++] = bytes[i];
    }
    return size;
}

void relay_pass_on(struct relay *relay)
{
    copy_once(relay);
}

static void leave_to_cat(const struct relay *relay)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;

    fcntl(relay->source, F_SETFL, 0);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, relay->source, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, relay->sink, STDOUT_FILENO);
    posix_spawnp(&(pid_t){0}, "cat", &files, &attributes, (char *[]){"cat", NULL}, NULL);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
}

void relay_close(struct relay *relay)
{
    ssize_t size = copy_once(relay);

    if (size > 0)
        size = copy_once(relay);
    take_word(relay);
    if (size != 0)
        leave_to_cat(relay);
    close(relay->source);
}
