/* Signal handlers that never return to the call that they interrupted, or that interrupt libc. */
#include <arpa/inet.h>
#include <malloc.h>
#include <setjmp.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "rig/rig.h"

enum { ROUNDS = 300, MESSAGE = 64, MESSAGES = 16, SPARE_FD = 200, LONGEST_DELAY_US = 120 };

static sigjmp_buf way_out;
static char exit_value;
static _Atomic int handlers_entered, handlers_done;

static void jump(void)
{
    siglongjmp(way_out, 1);
}

static void exit_thread(void)
{
    pthread_exit(&exit_value);
}

static void be_cancelled(void)
{
    pthread_cancel(pthread_self());
    pause();
}

/* A second timer ends this handler, in a call of its own. */
static void wait_for_a_second_handler(void)
{
    if (handlers_entered % 2 == 0)
        jump();
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + handlers_entered % 23},
              NULL);
    for (;;)
        getsockopt(near->fd, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)});
}

static const struct way {
    const char *name;
    void (*leave)(void); /* NULL: another thread cancels this one, asynchronously */
    int flags;
    void *result;
} ways[] = {
    {"siglongjmp", jump, 0, NULL},
    {"siglongjmp_from_a_signal_stack", jump, SA_ONSTACK, NULL},
    {"siglongjmp_from_two_handlers", wait_for_a_second_handler, SA_NODEFER, NULL},
    {"pthread_exit", exit_thread, 0, &exit_value},
    {"cancellation_in_the_handler", be_cancelled, 0, PTHREAD_CANCELED},
    {"asynchronous_cancellation", NULL, 0, PTHREAD_CANCELED},
};

static struct {
    const struct way *way;
    void (*work)(void);
    long delay_us;
    int number;
    int set;
    bool handler_sends; /* before it leaves */
    _Atomic bool started;
    _Atomic bool cleaned_up;
    _Atomic long sent; /* by the calls that returned */
} round_;

static void send_zeros(void)
{
    static const char zeros[MESSAGE];

    if (round_.sent < (long)(32 * KIB) && send(near->fd, zeros, MESSAGE, 0) == MESSAGE)
        round_.sent += MESSAGE;
}

static void on_alarm(int number)
{
    jmp_buf within;

    (void)number;
    handlers_entered++;
    /* This one abandons nothing, so the handler must go on. */
    if (!setjmp(within))
        longjmp(within, 1);
    handlers_done++;
    if (round_.handler_sends)
        send_zeros();
    round_.way->leave();
}

static sigset_t only_alarm(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    return set;
}

static void clean_up(void *unused)
{
    (void)unused;
    round_.cleaned_up = true;
}

static void work_until_stopped(void)
{
    static char stack[256 * KIB];
    sigset_t alarm = only_alarm(), after;
    stack_t before;

    if (round_.way->flags & SA_ONSTACK)
        MUST(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &before));
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    if (!sigsetjmp(way_out, 0)) {
        round_.started = true;
        if (round_.way->leave)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = round_.delay_us}, NULL);
        else /* NOLINTNEXTLINE(cert-pos47-c): programs do it. */
            pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
        for (;;)
            round_.work();
    }
    /* The jump keeps the handler's mask. */
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    REQUIRE(sigismember(&after, SIGALRM) == !(round_.way->flags & SA_NODEFER));
    REQUIRE(!sigismember(&after, SIGUSR1));
    if (round_.way->flags & SA_ONSTACK)
        MUST(sigaltstack(&before, NULL));
}

/* AddressSanitizer does not see the jump by which glibc gets to a clean-up handler. */
__attribute__((no_sanitize_address)) static void *run_worker(void *unused)
{
    pthread_cleanup_push(clean_up, NULL);
    work_until_stopped();
    pthread_cleanup_pop(true);
    return unused;
}

/* Runs `work` over and over in a new thread, and stops it at another instruction each round. */
static void abandon(const struct way *way, void (*work)(void), int number)
{
    sigset_t alarm = only_alarm();
    pthread_t worker;
    void *result = NULL;

    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    MUST(sigaction(SIGALRM,
                   &(struct sigaction){.sa_handler = on_alarm, .sa_flags = way->flags | SA_RESTART},
                   NULL));
    round_.way = way;
    round_.work = work;
    round_.number = number;
    round_.delay_us = 1 + number * 7L % LONGEST_DELAY_US * surroundings.slowness;
    round_.started = round_.cleaned_up = false;
    REQUIRE(pthread_create(&worker, NULL, run_worker, NULL) == 0);
    if (!way->leave) {
        while (!round_.started)
            sleep_us(round_.delay_us);
        REQUIRE(pthread_cancel(worker) == 0);
    }
    REQUIRE(pthread_join(worker, &result) == 0);
    REQUIRE(result == way->result && round_.cleaned_up && handlers_done == handlers_entered);
}

static void count_zeros(struct end *end)
{
    char bytes[4 * KIB];

    end->answer = -1;
    for (long size = 0; !size || !bytes[size - 1]; end->answer += (int)size)
        REQUIRE((size = recv(end->fd, bytes, sizeof bytes, 0)) > 0);
}

/* Only an abandoned call may have sent bytes without saying so. */
static void check_zeros(long abandoned)
{
    REQUIRE(send(near->fd, "\1", 1, 0) == 1);
    at(far, count_zeros);
    REQUIRE(far->answer >= round_.sent && far->answer <= round_.sent + abandoned * MESSAGE);
    round_.sent = 0;
}

static void look_in_every_way(int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, 0};
    struct epoll_event event = {EPOLLIN, {0}};
    fd_set reading = {0};

    FD_SET(near->fd, &reading);
    epoll_ctl(round_.set, EPOLL_CTL_MOD, near->fd, &event);
    if (round_.number % 3 == 0)
        poll(&(struct pollfd){near->fd, POLLIN, 0}, 1, timeout_ms);
    else if (round_.number % 3 == 1)
        select(near->fd + 1, &reading, NULL, NULL, &timeout);
    else
        epoll_wait(round_.set, &event, 1, timeout_ms);
}

/* Once the bytes run out, it sleeps in one of the waits or in recv. */
static void make_every_call(void)
{
    char bytes[MESSAGE];

    send_zeros();
    if (round_.number % 5 == 0) {
        dup2(near->fd, SPARE_FD);
        close(SPARE_FD);
    }
    look_in_every_way(round_.number % 2 ? LONG_WAIT_MS : 0);
    if (recv(near->fd, bytes, MESSAGE, 0) == MESSAGE)
        near->received += MESSAGE;
}

static void send_messages(struct end *end)
{
    size_t size = (size_t)MESSAGES * MESSAGE;

    REQUIRE(send(end->fd, outgoing(end), size, 0) == (long)size);
    end->sent += size;
}

/* Only the abandoned call may have taken bytes without saying so. */
static void check_what_is_left(void)
{
    char bytes[MESSAGES * MESSAGE];
    uint64_t left = readable_bytes(near);

    REQUIRE(left == unread(near) || left + MESSAGE == unread(near));
    near->received = far->sent - left;
    if (left)
        accept_incoming(near, bytes, MUST(recv(near->fd, bytes, sizeof bytes, 0)));
}

static void send_at_once(struct end *end)
{
    set_option(end->fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

CASE_FOR_EACH(any_call_can_be_abandoned, STAYS_FAST | NO_LEAKS, ways)
{
    at(near, send_at_once);
    at(far, send_at_once);
    round_.set = set_with(near->fd, EPOLLIN);
    for (int number = 0; number < ROUNDS / surroundings.slowness; number++) {
        at(far, send_messages);
        AWAIT(readable_bytes(near) == unread(near));
        round_.handler_sends = number % 7 == 0 && !(each->flags & SA_NODEFER);
        abandon(each, make_every_call, number);
        close(SPARE_FD);
        check_what_is_left();
        check_zeros(1);
    }
    MUST(close(round_.set));
}

static void make_calls_on_tcp(void)
{
    send_zeros();
    look_in_every_way(0);
    recv(near->fd, &(char){0}, 1, MSG_DONTWAIT);
}

/* Discovery may have given up while nobody accepted. Traffic starts it again. */
static bool upgrades_with_more_traffic(void)
{
    while (round_.sent < (long)(32 * KIB))
        send_zeros();
    check_zeros(0);
    return is_upgraded(near);
}

/* A count or a hold that was left behind would keep it on TCP. */
CASE_FOR_EACH(a_connection_upgrades_after_abandoned_calls, UNCONNECTED | NO_LEAKS, ways)
{
    int rounds = ROUNDS / surroundings.slowness;

    start_listening(far);
    open_socket(near);
    dial(near);
    round_.set = set_with(near->fd, EPOLLIN);
    for (int number = 0; number < rounds; number++)
        abandon(each, make_calls_on_tcp, number);
    pick_up(far);
    check_zeros(rounds);
    send_at_once(near);
    AWAIT(upgrades_with_more_traffic());
    prove_accelerated();
    MUST(close(round_.set));
}

static bool interrupts_fork;

static void interrupt_fork(void)
{
    if (interrupts_fork)
        REQUIRE(raise(SIGALRM) == 0);
}

/* This runs before any library's constructor, so the signal comes between Shunt's own hooks. */
static void hook_fork(void)
{
    pthread_atfork(NULL, interrupt_fork, NULL);
}

__attribute__((used, section(".preinit_array"))) static void (*const hook_early)(void) = hook_fork;

static void jump_at_once(int number)
{
    (void)number;
    jump();
}

CASE(a_fork_can_be_abandoned, UNCONNECTED | NO_LEAKS)
{
    REQUIRE(signal(SIGALRM, jump_at_once) != SIG_ERR);
    interrupts_fork = true;
    if (!sigsetjmp(way_out, true)) {
        REQUIRE(fork() == 0);
        _exit(0);
    }
    interrupts_fork = false;
    MUST(wait(NULL));
    connect_accelerated(near);
}

static struct sockaddr_in server;
static size_t allocated;

static size_t bytes_allocated(void)
{
    return mallinfo2().uordblks;
}

static void connect_and_send(int number)
{
    size_t before = bytes_allocated();
    int listener = MUST(socket(AF_INET, SOCK_STREAM, 0));

    if (number == SIGUSR2)
        REQUIRE(signal(number, SIG_DFL) != SIG_ERR);
    MUST(listen(listener, 1));
    MUST(close(listener));
    MUST(connect(near->fd, (struct sockaddr *)&server, sizeof server));
    for (int i = 0; i < 3; i++)
        near->sent += MUST(write(near->fd, outgoing(near), 1));
    allocated = bytes_allocated() - before;
}

static const struct {
    const char *name;
    int number;
    int flags;
} handlers[] = {
    {"plain", SIGUSR1, 0},
    {"SA_NODEFER", SIGUSR1, SA_NODEFER},
    {"SA_RESETHAND", SIGUSR1, SA_NODEFER | SA_RESETHAND},
    {"that_resets_itself", SIGUSR2, 0},
};

/* It may have interrupted malloc. */
CASE_FOR_EACH(a_handler_allocates_nothing, UNCONNECTED | NO_LEAKS, handlers)
{
    start_listening(far);
    open_socket(near);
    server = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = far->port};
    REQUIRE(inet_pton(AF_INET, surroundings.ipv4, &server.sin_addr) == 1);
    MUST(sigaction(each->number,
                   &(struct sigaction){.sa_handler = connect_and_send, .sa_flags = each->flags},
                   NULL));
    REQUIRE(raise(each->number) == 0);
    SEE(allocated);
    pick_up(far);
    put(near, 1);
    prove_accelerated();
}
