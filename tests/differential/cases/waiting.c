/* poll and select, and what they have in common with epoll. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>

#include "rig/rig.h"

static const struct wait_call *chosen;

static void wait_to_read(struct end *end)
{
    see_wait(chosen, end->fd, POLLIN, -1);
}

static void wait_to_write(struct end *end)
{
    see_wait(chosen, end->fd, POLLOUT, LONG_WAIT_MS);
}

static void see_readiness(void)
{
    static const int masks[] = {POLLIN, POLLOUT, POLLRDHUP, POLLPRI, 0, ALL_EVENTS};

    for (size_t i = 0; i < COUNT(masks); i++)
        see_wait(chosen, near->fd, masks[i], 0);
}

CASE_FOR_EACH(reports_each_state, NO_LEAKS, wait_calls)
{
    chosen = each;
    see_readiness();
    deliver(far, 100);
    see_readiness();
    take_unread(near);
    see_readiness();
    prove_still_accelerated();

    put(far, 100);
    shut(far, SHUT_WR);
    await_events(near, POLLRDHUP);
    see_readiness();
    reset(far);
    await_events(near, RESET_EVENTS);
    see_readiness();
}

CASE_FOR_EACH(times_out_and_is_woken, NO_LEAKS | THREADED, wait_calls)
{
    long began = now_us();

    see_wait(chosen = each, near->fd, POLLIN, quiet_ms());
    note("it waited for the timeout: %d", now_us() - began >= quiet_ms() * 1000L);

    struct task *waiter = blocked(start(near, wait_to_read));
    put(far, 1);
    finish(waiter);
    prove_still_accelerated();

    waiter = blocked(start(near, wait_to_read));
    hang_up(far);
    finish(waiter);
}

CASE_FOR_EACH(is_woken_by_room, THREADED, wait_calls)
{
    chosen = each;
    fill(near);
    struct task *waiter = start(near, wait_to_write);
    stay_quiet();
    take_unread(far);
    finish(waiter);
    converse();
}

static int pipe_ends[2];

static void poll_a_mixture(struct end *end)
{
    struct pollfd entries[] = {{-1, POLLIN, POLLIN},
                               {end->fd, POLLIN, POLLOUT},
                               {pipe_ends[0], POLLIN, POLLOUT},
                               {end->fd, POLLRDNORM, 0}};

    SEE(poll(entries, COUNT(entries), -1));
    for (size_t i = 0; i < COUNT(entries); i++)
        note("entry %zu gives %s", i, events_text(entries[i].revents).text);
}

static void select_a_mixture(struct end *end)
{
    fd_set readable;

    FD_ZERO(&readable);
    FD_SET(end->fd, &readable);
    FD_SET(pipe_ends[0], &readable);
    SEE(select(FD_SETSIZE, &readable, NULL, NULL, NULL));
    note("the socket: %d, the pipe: %d", FD_ISSET(end->fd, &readable),
         FD_ISSET(pipe_ends[0], &readable));
}

static const struct named_action mixtures[] = {{"poll", poll_a_mixture},
                                               {"select", select_a_mixture}};

CASE_FOR_EACH(other_descriptors_are_watched_too, STAYS_FAST | THREADED, mixtures)
{
    MUST(pipe(pipe_ends));
    struct task *waiter = blocked(start(near, each->act));
    MUST(write(pipe_ends[1], "x", 1));
    finish(waiter);

    deliver(far, 1);
    each->act(near);
    MUST(read(pipe_ends[0], &(char){0}, 1));
    each->act(near);
}

CASE(a_closed_descriptor_beside_a_socket_is_reported, STAYS_FAST)
{
    int closed = MUST(dup(near->fd));
    struct pollfd entries[] = {{near->fd, POLLOUT, 0}, {closed, POLLIN, 0}};
    fd_set writable;

    close(closed);
    SEE(poll(entries, COUNT(entries), -1));
    note("%s and %s", events_text(entries[0].revents).text, events_text(entries[1].revents).text);
    FD_ZERO(&writable);
    FD_SET(near->fd, &writable);
    FD_SET(closed, &writable);
    SEE(select(closed + 1, NULL, &writable, NULL, NULL));
}

CASE(poll_takes_many_entries, STAYS_FAST)
{
    struct pollfd entries[600];

    MUST(pipe(pipe_ends));
    for (size_t i = 0; i < COUNT(entries); i++)
        entries[i] = (struct pollfd){i % 3 ? pipe_ends[0] : near->fd, POLLIN, 0};
    SEE(poll(entries, COUNT(entries), 1));
    put(far, 1);
    await_events(near, POLLIN);
    SEE(poll(entries, COUNT(entries), -1));
}

static int select_near(int count, struct timeval *timeout)
{
    fd_set readable;

    FD_ZERO(&readable);
    FD_SET(near->fd, &readable);
    return select(count, &readable, NULL, NULL, timeout);
}

CASE(select_returns_the_time_left, STAYS_FAST)
{
    struct timeval timeout = {0, 5000};

    SEE(select_near(near->fd + 1, &timeout));
    note("%ld s and %ld us are left", (long)timeout.tv_sec, (long)timeout.tv_usec);
    timeout.tv_sec = 1000;
    put(far, 1);
    SEE(select_near(near->fd + 1, &timeout));
    note("most of it is left: %d", timeout.tv_sec > 500 && timeout.tv_sec <= 1000);
    SEE(select_near(near->fd, &(struct timeval){0}));
}

CASE(select_takes_large_sets, STAYS_FAST)
{
    enum { HIGH = 2500, BITS = 3001 };
    uint64_t readable[BITS / 64 + 1] = {0};
    struct rlimit limit;

    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    MUST(setrlimit(RLIMIT_NOFILE, &limit));
    MUST(dup2(near->fd, HIGH));
    deliver(far, 1);
    readable[HIGH / 64] = UINT64_C(1) << HIGH % 64;
    SEE(select(BITS, (fd_set *)readable, NULL, NULL, &(struct timeval){0}));
}

/* Some programs give select the limit on descriptors, with sets of the usual size. */
CASE(signals_never_make_select_overrun_its_sets, STAYS_FAST)
{
    struct {
        fd_set writable;
        unsigned char beyond[KIB];
    } memory;
    struct timeval period = {0, 100L * surroundings.slowness * surroundings.slowness};

    memset(&memory, 0xff, sizeof memory);
    catch_signal(SIGALRM, 0);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    for (int round = 0; round < 4000 / surroundings.slowness / surroundings.slowness; round++) {
        FD_ZERO(&memory.writable);
        FD_SET(near->fd, &memory.writable);
        REQUIRE(select(8 * sizeof memory, NULL, &memory.writable, NULL, NULL) == 1);
    }
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
}

CASE(bad_timeouts_are_refused, STAYS_FAST)
{
    struct pollfd entry = {near->fd, POLLOUT, 0};

    deliver(far, 1);
    SEE(ppoll(&entry, 1, &(struct timespec){-1, 0}, NULL));
    SEE(ppoll(&entry, 1, &(struct timespec){0, 1000000000}, NULL));
    SEE(ppoll(&entry, 1, &(struct timespec){INT64_MAX, 0}, NULL));
    SEE(select_near(near->fd + 1, &(struct timeval){-1, 0}));
    SEE(select_near(-1, NULL));
}

CASE(every_poller_is_woken, STAYS_FAST | THREADED)
{
    struct task *waiters[4];

    chosen = &wait_calls[0];
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i] = blocked(start(near, wait_to_read));
    put(far, 1);
    for (size_t i = 0; i < COUNT(waiters); i++)
        finish(waiters[i]);
}

static const struct named_value by_number[] = {{"poll", 0}, {"select", 2}};

static _Atomic int messages_read;

static void read_until_the_end(struct end *end)
{
    while (chosen->call(end->fd, POLLIN, -1, NULL) < 0 || read(end->fd, &(char){0}, 1) == 1)
        messages_read++;
}

static void send_a_byte(struct end *end)
{
    MUST(write(end->fd, "x", 1));
}

/* How the JDK closes a socket. The one signal comes before, during or after the reader's spin. */
CASE_FOR_EACH(dup2_and_a_signal_end_a_wait_at_any_moment, STAYS_FAST, by_number)
{
    enum { MESSAGES = 50 };
    int dead[2];
    int kept = MUST(dup(near->fd));

    chosen = &wait_calls[each->value];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, dead));
    close(dead[1]);
    catch_signal(SIGUSR1, 0);
    for (int round = 0; round < 60 / surroundings.slowness; round++) {
        messages_read = 0;
        struct task *reader = start(near, read_until_the_end);

        for (int sent = 1; sent <= MESSAGES; sent++) {
            at(far, send_a_byte);
            while (messages_read < sent)
                sched_yield();
        }
        for (long until = now_us() + 2L * round; now_us() < until;)
            continue;
        MUST(dup2(dead[0], near->fd));
        pthread_kill(task_thread(reader), SIGUSR1);
        finish(reader);
        MUST(dup2(kept, near->fd));
    }
}

static void close_the_number(struct end *end)
{
    SEE(close(end->fd));
}

static void put_an_empty_pipe_there(struct end *end)
{
    SEE(dup2(pipe_ends[0], end->fd));
}

static const struct {
    const char *name;
    action *wait, *remove;
} removals[] = {{"poll_close", poll_a_mixture, close_the_number},
                {"poll_dup2", poll_a_mixture, put_an_empty_pipe_there},
                {"select_close", select_a_mixture, close_the_number},
                {"select_dup2", select_a_mixture, put_an_empty_pipe_there}};

CASE_FOR_EACH(a_woken_wait_reports_what_the_number_names_now, PLAIN, removals)
{
    MUST(pipe(pipe_ends));
    struct task *waiter = blocked(start(near, each->wait));

    each->remove(near);
    stay_quiet();
    blocked(waiter);
    MUST(write(pipe_ends[1], "x", 1));
    finish(waiter);
    take_to_the_end(far);
}

static void play_ping_pong(struct end *end)
{
    const struct wait_call *wait = wait_calls;
    char byte;

    for (int round = 0; round < 2000 / surroundings.slowness / surroundings.slowness; round++) {
        if (end == near)
            end->sent += MUST(write(end->fd, outgoing(end), 1));
        REQUIRE(wait[round % COUNT(wait_calls)].call(end->fd, POLLIN, -1, NULL) == POLLIN);
        REQUIRE(recv(end->fd, &byte, 1, MSG_DONTWAIT) == 1);
        accept_incoming(end, &byte, 1);
        /* Replies land before, during and after the other end's spin. */
        for (long until = now_us() + round % 100; now_us() < until;)
            continue;
        if (end == far)
            end->sent += MUST(write(end->fd, outgoing(end), 1));
    }
}

CASE(no_wake_up_is_lost, STAYS_FAST | THREADED)
{
    struct task *partner = start(far, play_ping_pong);

    play_ping_pong(near);
    finish(partner);
}
