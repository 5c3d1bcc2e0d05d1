/* Signals that arrive during a call, and calls made from their handlers. */
#include <sys/time.h>

#include "rig/rig.h"

static char bytes[4 * KIB];
static const struct transfer_call *chosen_transfer;
static const struct wait_call *chosen_wait;

static void receive_as_chosen(struct end *end)
{
    RECEIVED(end, bytes, chosen_transfer->call(end->fd, bytes, sizeof bytes, 0));
}

static void signal_once(struct task *task)
{
    REQUIRE(pthread_kill(task_thread(blocked(task)), SIGUSR1) == 0);
    AWAIT(signals_caught(SIGUSR1));
}

CASE_FOR_EACH(a_receive_restarts_only_if_asked, STAYS_FAST | THREADED, receive_calls)
{
    chosen_transfer = each;
    catch_signal(SIGUSR1, 0);
    struct task *reader = start(near, receive_as_chosen);
    interrupt(reader, SIGUSR1);
    finish(reader);
    REQUIRE(signals_caught(SIGUSR1));

    catch_signal(SIGUSR1, SA_RESTART);
    reader = blocked(start(near, receive_as_chosen));
    REQUIRE(pthread_kill(task_thread(reader), SIGUSR1) == 0);
    stay_quiet();
    blocked(reader);
    put(far, 1);
    finish(reader);
    SEE(signals_caught(SIGUSR1));
}

CASE(a_receive_with_a_timeout_never_restarts, STAYS_FAST | THREADED)
{
    catch_signal(SIGUSR1, SA_RESTART);
    set_timeout(near->fd, SO_RCVTIMEO, LONG_WAIT_MS);
    struct task *reader = start(near, receive_blocking);
    interrupt(reader, SIGUSR1);
    finish(reader);
}

static void receive_all(struct end *end)
{
    RECEIVED(end, bytes, recv(end->fd, bytes, sizeof bytes, MSG_WAITALL));
}

static const struct named_value restarting[] = {{"plain", 0}, {"SA_RESTART", SA_RESTART}};

CASE_FOR_EACH(waitall_returns_what_it_has, STAYS_FAST | THREADED, restarting)
{
    catch_signal(SIGUSR1, each->value);
    deliver(far, 100);
    struct task *reader = start(near, receive_all);
    interrupt(reader, SIGUSR1);
    finish(reader);
}

static void send_part_of_a_flood(struct end *end)
{
    long size = MUST(send(end->fd, outgoing(end), FLOOD_SIZE, 0));

    end->sent += size;
    note("the count is partial: %d", size < FLOOD_SIZE);
}

CASE_FOR_EACH(a_send_returns_its_partial_count, THREADED, restarting)
{
    catch_signal(SIGUSR1, each->value);
    struct task *writer = start(near, send_part_of_a_flood);
    await_events(far, POLLIN);
    interrupt(writer, SIGUSR1);
    finish(writer);
    take_unread(far);
    converse();
}

CASE(a_send_of_nothing_yet_gives_eintr, THREADED)
{
    catch_signal(SIGUSR1, 0);
    struct task *writer = start(near, send_until_error);
    interrupt(writer, SIGUSR1);
    finish(writer);
    take_unread(far);
}

CASE(a_send_of_nothing_yet_restarts, PLAIN)
{
    catch_signal(SIGUSR1, SA_RESTART);
    struct task *writer = start(near, send_until_error);
    for (int i = 0; i < 3; i++)
        signal_once(writer);
    blocked(writer);
    hang_up(far);
    finish(writer);
}

static void wait_for_ever(struct end *end)
{
    see_wait(chosen_wait, end->fd, POLLIN, -1);
}

CASE_FOR_EACH(a_wait_never_restarts, STAYS_FAST | THREADED, wait_calls)
{
    chosen_wait = each;
    catch_signal(SIGUSR1, SA_RESTART);
    struct task *waiter = start(near, wait_for_ever);
    interrupt(waiter, SIGUSR1);
    finish(waiter);
}

CASE(an_ignored_signal_interrupts_nothing, STAYS_FAST)
{
    struct task *reader = blocked(start(near, receive_blocking));

    REQUIRE(pthread_kill(task_thread(reader), SIGWINCH) == 0);
    stay_quiet();
    blocked(reader);
    put(far, 1);
    finish(reader);
}

static void do_nothing(int number)
{
    (void)number;
}

static void take_information(int number, siginfo_t *information, void *context)
{
    (void)number, (void)information, (void)context;
}

static void see_action(void)
{
    struct sigaction disposition;

    MUST(sigaction(SIGUSR1, NULL, &disposition));
    SEE(disposition.sa_handler == do_nothing);
    SEE(disposition.sa_handler == SIG_DFL);
    SEE(disposition.sa_sigaction == take_information);
    if (disposition.sa_handler != SIG_DFL)
        note("flags %x", disposition.sa_flags);
    SEE(sigismember(&disposition.sa_mask, SIGUSR2));
}

CASE(a_program_reads_back_its_own_handler, STAYS_FAST)
{
    struct sigaction disposition = {.sa_sigaction = take_information, .sa_flags = SA_SIGINFO};

    sigaddset(&disposition.sa_mask, SIGUSR2);
    MUST(sigaction(SIGUSR1, &disposition, NULL));
    see_action();
    SEE(signal(SIGUSR1, do_nothing) == disposition.sa_handler);
    see_action();
    SEE(sysv_signal(SIGUSR1, do_nothing) == do_nothing);
    see_action();

    struct task *reader = blocked(start(near, receive_blocking));
    REQUIRE(pthread_kill(task_thread(reader), SIGUSR1) == 0);
    finish(reader);
    see_action();
}

static sigset_t only(int number)
{
    sigset_t set;

    sigemptyset(&set);
    if (number)
        sigaddset(&set, number);
    return set;
}

static void wait_with_sigusr1_masked(struct end *end)
{
    sigset_t mask = only(SIGUSR1);

    SEE(chosen_wait->call(end->fd, POLLIN, -1, &mask));
}

static void wait_with_pending_signal(int timeout_ms)
{
    sigset_t none = only(0), usr1 = only(SIGUSR1), after;

    pthread_sigmask(SIG_BLOCK, &usr1, NULL);
    raise(SIGUSR1);
    SEE(chosen_wait->call(near->fd, POLLIN, timeout_ms, &none));
    SEE(signals_caught(SIGUSR1));
    pthread_sigmask(SIG_UNBLOCK, &usr1, &after);
    SEE(sigismember(&after, SIGUSR1));
    SEE(signals_caught(SIGUSR1));
}

CASE(a_mask_lets_a_pending_signal_in, STAYS_FAST)
{
    catch_signal(SIGUSR1, SA_RESTART);
    for (chosen_wait = wait_calls; chosen_wait < wait_calls + COUNT(wait_calls); chosen_wait++) {
        if (!chosen_wait->takes_mask)
            continue;
        note("%s", chosen_wait->name);
        wait_with_pending_signal(-1);
        wait_with_pending_signal(0);
        deliver(far, 1);
        wait_with_pending_signal(-1);
        take_unread(near);
    }
}

CASE(two_pending_signals_are_blocked_again_after_the_wait, STAYS_FAST)
{
    sigset_t none = only(0), both = only(SIGUSR1), after;

    sigaddset(&both, SIGUSR2);
    catch_signal(SIGUSR1, 0);
    catch_signal(SIGUSR2, 0);
    pthread_sigmask(SIG_BLOCK, &both, NULL);
    for (chosen_wait = wait_calls; chosen_wait < wait_calls + COUNT(wait_calls); chosen_wait++) {
        if (!chosen_wait->takes_mask)
            continue;
        raise(SIGUSR1);
        raise(SIGUSR2);
        SEE(chosen_wait->call(near->fd, POLLIN, -1, &none));
        pthread_sigmask(SIG_BLOCK, NULL, &after);
        note("%s: caught %d and %d, blocked %d and %d", chosen_wait->name, signals_caught(SIGUSR1),
             signals_caught(SIGUSR2), sigismember(&after, SIGUSR1), sigismember(&after, SIGUSR2));
    }
}

CASE(a_mask_keeps_a_signal_out, STAYS_FAST)
{
    catch_signal(SIGUSR1, 0);
    for (chosen_wait = wait_calls; chosen_wait < wait_calls + COUNT(wait_calls); chosen_wait++) {
        if (!chosen_wait->takes_mask)
            continue;
        struct task *waiter = blocked(start(near, wait_with_sigusr1_masked));
        REQUIRE(pthread_kill(task_thread(waiter), SIGUSR1) == 0);
        stay_quiet();
        note("%s has let in %d signals", chosen_wait->name, signals_caught(SIGUSR1));
        put(far, 1);
        finish(waiter);
        SEE(signals_caught(SIGUSR1));
        take_unread(near);
    }
}

CASE(a_signal_for_the_process_waits_for_its_own_threads, STAYS_FAST)
{
    sigset_t usr1 = only(SIGUSR1);

    pthread_sigmask(SIG_BLOCK, &usr1, NULL);
    MUST(kill(getpid(), SIGUSR1));
    converse();
    SEE(sigtimedwait(&usr1, NULL, &(struct timespec){0}));
}

static void handle_with(void (*handler)(int), int number)
{
    MUST(sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                   NULL));
}

static void send_from_handler(int number)
{
    (void)number;
    near->sent += write(near->fd, outgoing(near), 10);
}

static void receive_from_handler(int number)
{
    (void)number;
    accept_incoming(near, bytes, read(near->fd, bytes, 1));
}

static void close_from_handler(int number)
{
    (void)number;
    close(near->fd);
}

CASE(a_handler_sends_under_a_blocked_receive, STAYS_FAST)
{
    handle_with(send_from_handler, SIGUSR1);
    struct task *reader = blocked(start(near, receive_blocking));
    REQUIRE(pthread_kill(task_thread(reader), SIGUSR1) == 0);
    take(far, 10);
    put(far, 1);
    finish(reader);
}

CASE(a_handler_blocks_under_a_blocked_receive, STAYS_FAST)
{
    handle_with(receive_from_handler, SIGUSR1);
    struct task *reader = blocked(start(near, receive_blocking));
    REQUIRE(pthread_kill(task_thread(reader), SIGUSR1) == 0);
    stay_quiet();
    blocked(reader);
    put(far, 2);
    finish(reader);
}

CASE(a_handler_closes_under_a_blocked_receive, NO_LEAKS)
{
    handle_with(close_from_handler, SIGUSR1);
    put(near, 100);
    struct task *reader = blocked(start(near, receive_blocking));
    REQUIRE(pthread_kill(task_thread(reader), SIGUSR1) == 0);
    finish(reader);
    near->fd = -1;
    take_to_the_end(far);
}

static _Atomic long ticks_sent;

static void send_tick(int number)
{
    int saved = errno;

    (void)number;
    if (write(near->fd, outgoing(near), 1) == 1) {
        near->sent++;
        ticks_sent++;
    }
    errno = saved;
}

/* The handler lands anywhere, also inside calls on the same socket. */
CASE(a_handler_sends_in_the_middle_of_other_calls, STAYS_FAST)
{
    struct timeval period = {0, 200L * surroundings.slowness * surroundings.slowness};

    at(far, watch_by_epoll);
    handle_with(send_tick, SIGALRM);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    while (ticks_sent < 1000 / surroundings.slowness) {
        REQUIRE(recv(near->fd, bytes, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
        REQUIRE(send(near->fd, bytes, 0, 0) == 0);
        poll(&(struct pollfd){near->fd, POLLIN, 0}, 1, 0);
        close(dup(near->fd));
    }
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
    at(far, stop_watching);
    take_unread(far);
}

static int crossed[2];
static _Thread_local int side;
static _Atomic int handlers_entered;
static _Atomic int handlers_left;
static _Atomic int users_started;
static _Atomic bool crossing = true;

static void use_the_other_socket(int number)
{
    int saved = errno;

    (void)number;
    for (int entry = ++handlers_entered; entry % 2 && handlers_entered == entry;)
        sched_yield();
    shutdown(crossed[!side], SHUT_WR);
    handlers_left++;
    errno = saved;
}

static void use_own_socket(struct end *end)
{
    static _Atomic int sides;

    (void)end;
    side = sides++;
    crossed[side] = MUST(socket(AF_INET, SOCK_STREAM, 0));
    users_started++;
    while (crossing)
        shutdown(crossed[side], SHUT_WR);
}

CASE(two_handlers_use_each_others_sockets, PLAIN)
{
    struct task *users[] = {start(near, use_own_socket), start(near, use_own_socket)};

    handle_with(use_the_other_socket, SIGUSR1);
    AWAIT(users_started == 2);
    for (int round = 1; round <= 100 / surroundings.slowness; round++) {
        for (size_t i = 0; i < COUNT(users); i++)
            REQUIRE(pthread_kill(task_thread(users[i]), SIGUSR1) == 0);
        AWAIT(handlers_left == 2 * round);
    }
    crossing = false;
    for (size_t i = 0; i < COUNT(users); i++)
        finish(users[i]);
}
