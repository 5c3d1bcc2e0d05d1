/*
 * The start of a shuffle: many processes connect at the same moment.
 *
 *     crowd serve HOST                           reports its port, and echoes by epoll
 *     crowd star HOST PORT PATH PEERS AT_ONCE    each peer connects to that server
 *     crowd mesh HOST PATH PEERS                 each serves, and connects to all the others
 *
 * It reports once every connection is on PATH. At each SIGUSR1 after that, the peers take turns to
 * exchange messages, and it reports again. In a star, one more peer has connected beforehand, and
 * keeps exchanging messages while the others arrive.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "pattern.h"
#include "support.h"

enum {
    PEERS_MAX = 5000,
    MESSAGE = 64,
    FIRST_EXCHANGES = 20, /* enough to qualify at the default settings */
    PAUSE_US = 100000,
    EXCHANGES_PER_TURN = 10,
};

struct connection {
    int fd;
    struct pattern pattern;
};

/* All the processes share this. */
static struct figures {
    _Atomic uint64_t longest_connect_ms;
    _Atomic uint64_t longest_exchange_ms;
    _Atomic uint64_t longest_established_ms;
    _Atomic uint64_t messages;
    _Atomic uint64_t bytes_on_tcp;
    _Atomic bool all_arrived;
    struct sockaddr_in servers[PEERS_MAX];
} * figures;

static const char *path;
static int listener;
static sigset_t go;
static int reports[2]; /* a pipe, to which a peer writes a byte when it has done its part */

static void *serve(void *unused)
{
    int epoll = must(epoll_create1(0), "epoll_create1");
    struct epoll_event events[64] = {{EPOLLIN, {.fd = listener}}};
    char bytes[MESSAGE];

    must(epoll_ctl(epoll, EPOLL_CTL_ADD, listener, events), "epoll_ctl");
    for (;;) {
        int count = must(epoll_wait(epoll, events, 64, -1), "epoll_wait");

        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            ssize_t size = 0;

            if (fd == listener) {
                events[i].data.fd = fd = must(accept(listener, NULL, NULL), "accept");
                must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &events[i]), "epoll_ctl");
            } else if ((size = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT)) <= 0 ||
                       send(fd, bytes, size, MSG_NOSIGNAL) != size) {
                close(fd);
            }
        }
    }
    return unused;
}

static void note_time(_Atomic uint64_t *longest, uint64_t began)
{
    uint64_t taken = now_ms() - began;

    for (uint64_t seen = *longest; taken > seen;)
        if (atomic_compare_exchange_weak(longest, &seen, taken))
            break;
}

static struct connection dial(const struct sockaddr_in *server)
{
    uint64_t began = now_ms();
    int fd = connect_to(server);

    note_time(&figures->longest_connect_ms, began);
    return (struct connection){fd, pattern_between(local_port(fd), peer_port(fd))};
}

static void exchange(struct connection *connection, unsigned count, _Atomic uint64_t *longest)
{
    char reply[MESSAGE];

    while (count--) {
        uint64_t began = now_ms();

        if (send(connection->fd, pattern_peek(&connection->pattern, MESSAGE), MESSAGE, 0) !=
                MESSAGE ||
            recv(connection->fd, reply, MESSAGE, MSG_WAITALL) != MESSAGE)
            die("an exchange on %s failed: %m", path_of(connection->fd));
        pattern_check(&connection->pattern, reply, MESSAGE);
        note_time(longest, began);
    }
}

static void upgrade(struct connection *connections, unsigned count)
{
    for (unsigned round = 0, left = count; left; round++) {
        left = 0;
        for (struct connection *each = connections; each < connections + count; each++) {
            if (round && strcmp(path_of(each->fd), path) == 0)
                continue;
            exchange(each, round ? 1 : FIRST_EXCHANGES, &figures->longest_exchange_ms);
            left++;
        }
        if (left)
            usleep(PAUSE_US);
    }
}

static void await_signal(void)
{
    sigwait(&go, &(int){0});
}

static void say_done(void)
{
    must((int)write(reports[1], "", 1), "write");
}

static void await_done(unsigned count)
{
    while (count--)
        must((int)read(reports[0], &(char){0}, 1), "read");
}

static void take_turn(struct connection *connections, unsigned count)
{
    _Atomic uint64_t longest_ms = 0;

    for (struct connection *each = connections; each < connections + count; each++) {
        uint64_t before = kernel_bytes_received(each->fd);

        exchange(each, EXCHANGES_PER_TURN, &longest_ms);
        figures->messages += EXCHANGES_PER_TURN;
        figures->bytes_on_tcp += kernel_bytes_received(each->fd) - before;
    }
}

/* In a mesh, peer `number` has that place among the servers. */
static _Noreturn void be_peer(const char *own_host, unsigned number, unsigned servers)
{
    struct connection *connections = calloc(servers, sizeof *connections);
    unsigned count = 0;

    if (own_host) {
        listener = listen_on_any_port(own_host, 0);
        figures->servers[number] = parse_address(own_host, "0");
        figures->servers[number].sin_port = htons(local_port(listener));
        start_thread(serve, NULL);
    }
    say_done();
    await_signal();
    for (unsigned i = own_host ? 1 : 0; i < servers; i++)
        connections[count++] = dial(&figures->servers[(number + i) % servers]);
    upgrade(connections, count);
    for (;;) {
        say_done();
        await_signal();
        take_turn(connections, count);
    }
}

static _Noreturn void be_established(void)
{
    struct connection connection = dial(&figures->servers[0]);

    upgrade(&connection, 1);
    say_done();
    while (!figures->all_arrived) {
        exchange(&connection, 1, &figures->longest_established_ms);
        usleep(1000);
    }
    linger();
}

static pid_t start_peer(void)
{
    pid_t child = must(fork(), "fork");

    if (!child)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static void lose_peer(int number)
{
    (void)number;
    _exit(1);
}

static _Noreturn void lead(const char *own_host, unsigned peers, unsigned at_once)
{
    static pid_t children[PEERS_MAX];

    if (peers > PEERS_MAX)
        die("there can be %d peers at most", PEERS_MAX);
    for (unsigned i = 0; i < peers; i++)
        if (!(children[i] = start_peer()))
            be_peer(own_host, i, own_host ? peers : 1);
    if (!own_host && !start_peer())
        be_established();
    await_done(own_host ? peers : peers + 1);

    uint64_t began = now_ms();
    for (unsigned i = 0; i < peers + at_once; i++) {
        if (i >= at_once)
            await_done(1);
        if (i < peers)
            kill(children[i], SIGUSR1);
    }
    figures->all_arrived = true;
    report("{\"last_upgrade_ms\":%" PRIu64 ",\"longest_connect_ms\":%" PRIu64
           ",\"longest_exchange_ms\":%" PRIu64 ",\"longest_established_ms\":%" PRIu64 "}",
           now_ms() - began, figures->longest_connect_ms, figures->longest_exchange_ms,
           figures->longest_established_ms);
    for (;;) {
        await_signal();
        figures->messages = figures->bytes_on_tcp = 0;
        for (unsigned i = 0; i < peers; i++) {
            kill(children[i], SIGUSR1);
            await_done(1);
        }
        report("{\"messages\":%" PRIu64 ",\"bytes_on_tcp\":%" PRIu64 "}", figures->messages,
               figures->bytes_on_tcp);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        listener = listen_on_any_port(argv[2], 0);
        report("{\"port\":%u}", local_port(listener));
        serve(NULL);
    }

    figures =
        mmap(NULL, sizeof *figures, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (figures == MAP_FAILED)
        die("mmap: %m");
    must(pipe(reports), "pipe");
    signal(SIGCHLD, lose_peer);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    if (argc == 7 && strcmp(argv[1], "star") == 0) {
        figures->servers[0] = parse_address(argv[2], argv[3]);
        path = argv[4];
        lead(NULL, parse_number(argv[5]), parse_number(argv[6]));
    } else if (argc == 5 && strcmp(argv[1], "mesh") == 0) {
        path = argv[3];
        lead(argv[2], parse_number(argv[4]), PEERS_MAX);
    }
    die("usage: serve HOST | star HOST PORT PATH PEERS AT_ONCE | mesh HOST PATH PEERS");
}
