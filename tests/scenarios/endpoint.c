/*
 * A process that holds connections with checked traffic, and does with them what a test tells it.
 *
 *     endpoint COMMAND_FILE ANSWER_FILE
 *
 * At each SIGUSR1 it runs the next line of the first file and appends a line of JSON to the second:
 * files and signals reach into a guest whose network is broken. `commands`, below, lists what it
 * can do. It has one thread, accepts whatever arrives, and reads unless told to hold.
 */
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "flow.h"
#include "support.h"

enum { MAX_FLOWS = 8192, MAX_WORDS = 4, EVENTS_AT_ONCE = 256 };
enum { TAG_COMMANDS = MAX_FLOWS, TAG_LISTENER };

static struct flow flows[MAX_FLOWS];
static unsigned flow_count;
static char **paths; /* of the two files */
static FILE *command_file;
static int command_signal;
static int epoll;
static int listener = -1;
static bool holding;

static void watch(int fd, uint32_t events, uint32_t tag)
{
    struct epoll_event event = {.events = events, .data.u32 = tag};

    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void add_flow(const struct flow *flow)
{
    if (flow_count == MAX_FLOWS)
        die("more than %d connections", MAX_FLOWS);
    watch(flow->fd, EPOLLIN | EPOLLOUT | EPOLLET, flow_count);
    flows[flow_count++] = *flow;
}

static void accept_all(void)
{
    struct flow flow;

    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        flow_adopt(&flow, fd);
        add_flow(&flow);
    }
    if (errno != EAGAIN)
        die("accept: %m");
}

static void do_listen(char **words)
{
    listener = listen_on_any_port(words[0], SOCK_NONBLOCK);
    watch(listener, EPOLLIN, TAG_LISTENER);
    printf("%u", local_port(listener));
}

static void do_connect(char **words)
{
    struct sockaddr_in address = parse_address(words[0], words[1]);
    uint64_t longest_ms = 0;
    struct flow flow;

    for (uint64_t left = parse_number(words[2]); left > 0; left--) {
        uint64_t began = now_ms();

        flow_connect(&flow, &address);
        add_flow(&flow);
        uint64_t took = now_ms() - began;
        longest_ms = took > longest_ms ? took : longest_ms;
    }
    printf("%" PRIu64, longest_ms);
}

static void do_send(char **words)
{
    uint64_t bytes = parse_number(words[0]);

    for (unsigned i = 0; i < flow_count; i++)
        flows[i].send_until = flows[i].out.offset + bytes;
}

static void do_send_last(char **words)
{
    struct flow *flow = &flows[flow_count - 1];

    flow->send_until = flow->out.offset + parse_number(words[0]);
}

static void do_hold(char **words)
{
    holding = parse_number(words[0]);
}

static void do_option(char **words)
{
    int value = (int)parse_number(words[2]);

    for (unsigned i = 0; i < flow_count; i++)
        must(setsockopt(flows[i].fd, (int)parse_number(words[0]), (int)parse_number(words[1]),
                        &value, sizeof value),
             "setsockopt");
}

static void do_finish(char **words)
{
    (void)words;
    for (unsigned i = 0; i < flow_count; i++)
        flow_finish(&flows[i]);
}

static void do_close(char **words)
{
    (void)words;
    while (flow_count > 0)
        must(close(flows[--flow_count].fd), "close");
}

static void do_status(char **words)
{
    (void)words;
    putchar('[');
    for (unsigned i = 0; i < flow_count; i++) {
        if (i > 0)
            putchar(',');
        flow_print(&flows[i]);
    }
    putchar(']');
}

static void do_pin(char **words)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(parse_number(words[0]), &cpus);
    must(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
}

static void do_limit(char **words)
{
    struct rlimit limit = {parse_number(words[1]), parse_number(words[1])};

    must(setrlimit(parse_number(words[0]), &limit), "setrlimit");
}

/* Done here, after loading, since the new user may not be able to read the build. */
static void do_become(char **words)
{
    uid_t user = parse_number(words[0]);

    must(setgroups(0, NULL), "setgroups");
    must(setgid(user), "setgid");
    must(setuid(user), "setuid");
    must(prctl(PR_SET_DUMPABLE, 1), "prctl");
}

static void await_commands(void);
static _Noreturn void serve(void);

/* The child has no connections and does not listen. Its two files have ".child" after their names.
 */
static void do_fork(char **words)
{
    char *names[2];

    fflush(stdout);

    pid_t child = must(fork(), "fork");
    if (child) {
        printf("%d", child);
        return;
    }
    do_close(words);
    close(epoll);
    for (int i = 0; i < 2; i++)
        must(asprintf(&names[i], "%s.child", paths[i]), "asprintf");
    paths = names;
    await_commands();
    serve();
}

static void do_exit(char **words)
{
    (void)words;
    exit(0);
}

static void do_away(char **words)
{
    (void)words;
    fputs("away\n", stderr);
    linger();
}

static const struct command {
    const char *name;
    unsigned words;
    void (*run)(char **words); /* prints its result, if it has one */
} commands[] = {
    {"listen", 1, do_listen},   /* HOST: on port 0. Gives the port */
    {"connect", 3, do_connect}, /* HOST PORT COUNT: gives the milliseconds of the longest call */
    {"send", 1, do_send},       /* BYTES: from now on, on each connection that it has now */
    {"send_last", 1, do_send_last}, /* BYTES: the same on only the newest */
    {"hold", 1, do_hold},           /* 1 stops reading, and 0 resumes */
    {"away", 0, do_away},           /* for good, with no answer */
    {"option", 3, do_option},       /* LEVEL NAME VALUE: setsockopt on each, by number */
    {"finish", 0, do_finish},       /* shuts down every connection's sending side */
    {"close", 0, do_close},         /* closes and forgets them all */
    {"status", 0, do_status},       /* gives their states, oldest first */
    {"pin", 1, do_pin},             /* CPU */
    {"limit", 2, do_limit},         /* RESOURCE VALUE: setrlimit, by number */
    {"become", 1, do_become},       /* UID */
    {"fork", 0, do_fork},           /* gives the child's pid */
    {"exit", 0, do_exit},           /* with connections open, and no answer */
};

static void run_command(char *line)
{
    char *words[MAX_WORDS + 1] = {""};
    unsigned count = 0;

    for (char *word; count <= MAX_WORDS && (word = strsep(&line, " "));)
        words[count++] = word;
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(commands[i].name, words[0]) == 0 && commands[i].words == count - 1) {
            putchar('[');
            commands[i].run(words + 1);
            report("]");
            return;
        }
    }
    die("there is no command \"%s\" with %u arguments", words[0], count - 1);
}

static void run_next_command(void)
{
    struct signalfd_siginfo signal;
    char line[128];

    must((int)read(command_signal, &signal, sizeof signal), "reading a signal");
    if (!fgets(line, sizeof line, command_file))
        die("signalled with no new command");
    line[strcspn(line, "\n")] = '\0';
    run_command(line);
}

static void handle_events(int timeout_ms)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(epoll, events, EVENTS_AT_ONCE, timeout_ms);
    bool commanded = false;

    /* SIGSTOP and SIGCONT interrupt it, though there is no handler. */
    if (count < 0 && errno != EINTR)
        die("epoll_wait: %m");
    for (int i = 0; i < count; i++) {
        uint32_t tag = events[i].data.u32;

        if (tag == TAG_COMMANDS)
            commanded = true;
        else if (tag == TAG_LISTENER)
            accept_all();
        else if (tag < flow_count)
            flow_note_events(&flows[tag], events[i].events);
        else
            die("an event arrived for a closed connection");
    }
    if (commanded)
        run_next_command();
}

static bool move_bytes(void)
{
    bool moved = false;

    for (unsigned i = 0; i < flow_count; i++) {
        moved |= flow_send(&flows[i]);
        moved |= !holding && flow_receive(&flows[i]);
    }
    return moved;
}

static void await_commands(void)
{
    static char answer_buffer[1 << 20]; /* each write out of a guest is slow */
    sigset_t signals;

    epoll = must(epoll_create1(0), "epoll_create1");
    command_file = fopen(paths[0], "r");
    if (!command_file || !freopen(paths[1], "a", stdout))
        die("opening %s and %s: %m", paths[0], paths[1]);
    setvbuf(stdout, answer_buffer, _IOFBF, sizeof answer_buffer);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    command_signal = must(signalfd(-1, &signals, 0), "signalfd");
    watch(command_signal, EPOLLIN, TAG_COMMANDS);
    report("[]");
}

static _Noreturn void serve(void)
{
    for (;;)
        handle_events(move_bytes() ? 0 : -1);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        die("usage: COMMAND_FILE ANSWER_FILE");
    paths = argv + 1;
    await_commands();
    serve();
}
