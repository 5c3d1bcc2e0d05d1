#include "rig/heir.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig/actions.h"
#include "rig/pattern.h"
#include "rig/run.h"

enum { LIFETIME_S = 120 };
enum argument { SOCKET, READ_FROM, READ_SIZE, REPLY_FROM, ARGUMENTS };
enum outcome { SERVED, READ_FAILED = 10, WRONG_BYTES, WRITE_FAILED, BAD_USAGE };

static char **environment_without_preload(void)
{
    static char **copy;
    size_t count = 0;

    while (environ[count])
        count++;
    free(copy);
    copy = calloc(count + 1, sizeof *copy);
    for (size_t from = 0, to = 0; copy && from < count; from++)
        if (strncmp(environ[from], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            copy[to++] = environ[from];
    return copy;
}

const struct heir *heir_for(const struct end *end, int fd, bool preloaded)
{
    static struct heir heir;
    uint64_t values[ARGUMENTS] = {fd, end->peer->origin + end->received, unread(end),
                                  end->origin + end->sent};

    heir.argv[0] = (char *)surroundings.program;
    heir.argv[1] = "heir";
    for (int i = 0; i < ARGUMENTS; i++) {
        snprintf(heir.numbers[i], sizeof heir.numbers[i], "%llu", (unsigned long long)values[i]);
        heir.argv[2 + i] = heir.numbers[i];
    }
    snprintf(heir.shell_command, sizeof heir.shell_command, "'%s' heir %s %s %s %s", heir.argv[0],
             heir.numbers[0], heir.numbers[1], heir.numbers[2], heir.numbers[3]);
    heir.environment = preloaded ? environ : environment_without_preload();
    return &heir;
}

void heir_account(struct end *end)
{
    end->received = end->peer->sent;
    end->sent += HEIR_REPLY_SIZE;
}

int heir_serve(const struct heir *heir)
{
    return heir_main(ARGUMENTS, heir->argv + 2);
}

int heir_main(int argc, char *const *argv)
{
    uint64_t values[ARGUMENTS];
    char bytes[4 * KIB];

    if (argc != ARGUMENTS)
        return BAD_USAGE;
    for (int i = 0; i < ARGUMENTS; i++)
        values[i] = strtoull(argv[i], NULL, 10);
    int fd = (int)values[SOCKET];
    alarm(LIFETIME_S); /* a daemon is out of the watchdog's reach */

    for (uint64_t done = 0; done < values[READ_SIZE];) {
        ssize_t size = read(fd, bytes, sizeof bytes);

        if (size <= 0)
            return READ_FAILED;
        if (memcmp(bytes, pattern_at(values[READ_FROM] + done), size) != 0)
            return WRONG_BYTES;
        done += size;
    }
    if (write(fd, pattern_at(values[REPLY_FROM]), HEIR_REPLY_SIZE) != HEIR_REPLY_SIZE)
        return WRITE_FAILED;
    return SERVED;
}
