#include "player.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "children.h"
#include "kernel.h"
#include "pattern.h"
#include "script.h"

struct seat {
    pthread_t thread;
    unsigned conversation;
    int side;
};

static struct sockaddr_in server_address(unsigned conversation)
{
    unsigned host = board->plan.conversations[conversation].ends[SERVER].process % 2;

    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_addr = board->addresses[host],
                                .sin_port = board->ports[conversation]};
}

static int start_listening(unsigned conversation)
{
    struct sockaddr_in address = server_address(conversation);
    int fd = CHECK(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

    CHECK(bind(fd, &address, sizeof address));
    CHECK(listen(fd, CONNECTIONS_MAX));
    CHECK(getsockname(fd, &address, &(socklen_t){sizeof address}));
    board->ports[conversation] = address.sin_port;
    return fd;
}

static int dial(unsigned conversation, int flags)
{
    doing("sleep", 0);
    while (!board->ports[conversation])
        sleep_us(500);

    struct sockaddr_in address = server_address(conversation);
    int fd = CHECK(socket(AF_INET, SOCK_STREAM | flags, 0));
    CHECK(connect(fd, &address, sizeof address));
    return fd;
}

static void set_options(const struct end *end)
{
    /* Nagle's rule would make a chat on TCP take 40 ms a turn. */
    CHECK(setsockopt(end->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    if (end->habits->has_large_buffer)
        CHECK(setsockopt(end->fd, SOL_SOCKET, SO_SNDBUF, &(int){2 * MIB}, sizeof(int)));
    if (end->habits->waiting != WAIT_BLOCKING)
        CHECK(fcntl(end->fd, F_SETFL, O_NONBLOCK));
}

static void *converse(void *argument)
{
    const struct seat *seat = argument;
    int listener = -1;

    for (unsigned i = 0; i < board->plan.conversations[seat->conversation].count; i++) {
        struct end end = end_at(seat->conversation, i, seat->side);
        int flags = end.habits->closes_on_exec ? SOCK_CLOEXEC : 0;

        if (seat->side == SERVER && listener < 0)
            listener = start_listening(seat->conversation);
        end.fd = seat->side == SERVER ? CHECK(accept4(listener, NULL, NULL, flags))
                                      : dial(seat->conversation, flags);
        set_options(&end);
        script_run(&end, 0, end.connection->scripts[seat->side].count);
        children_await_idle(&end);
    }
    if (listener >= 0)
        CHECK(close(listener));
    board->progress[seat->conversation][seat->side].is_done = true;
    return NULL;
}

static int play(unsigned process)
{
    struct seat seats[2 * CONVERSATIONS_MAX];
    unsigned count = 0;

    for (unsigned i = 0; i < board->plan.count; i++) {
        for (int side = CLIENT; side <= SERVER; side++) {
            if (board->plan.conversations[i].ends[side].process != process)
                continue;

            struct seat *seat = &seats[count++];
            *seat = (struct seat){.conversation = i, .side = side};
            MUST((errno = pthread_create(&seat->thread, NULL, converse, seat)) ? -1 : 0);
        }
    }
    while (count)
        pthread_join(seats[--count].thread, NULL);
    return 0;
}

static void do_nothing(int number)
{
    (void)number;
}

static void prepare(const char *board_path)
{
    board = shared_file_map(board_path, sizeof *board);
    pattern_open(board->pattern_path);
    kernel_prepare();
    /* Each child is given Shunt or not by its step. A shell could not load a sanitized library. */
    unsetenv("LD_PRELOAD");
    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = do_nothing}, NULL);
}

int player_main(int count, char **words)
{
    const char *board_path = getenv(BOARD_VARIABLE);

    if (!board_path || count < 2)
        return -1;
    if (strcmp(words[0], "idle") == 0) {
        sleep_us(atoi(words[1]));
        return 0;
    }
    prepare(board_path);
    return strcmp(words[0], "heir") == 0 ? heir_main(words + 1) : play(atoi(words[1]));
}
