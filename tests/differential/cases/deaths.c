/* A process that ends without closing its socket. */
#include <stdio.h>

#include "rig/rig.h"

static void by_exit(struct end *end)
{
    (void)end;
    exit(0);
}

static void by_underscore_exit(struct end *end)
{
    (void)end;
    _exit(0);
}

static void by_quick_exit(struct end *end)
{
    (void)end;
    quick_exit(0);
}

static void by_sigkill(struct end *end)
{
    (void)end;
    raise(SIGKILL);
}

static void by_sigterm(struct end *end)
{
    (void)end;
    raise(SIGTERM);
}

static const struct death {
    const char *name;
    action *act;
    bool sudden; /* the process runs no code of Shunt's */
} deaths[] = {
    {"exit", by_exit, false},
    {"_exit", by_underscore_exit, false},
    {"quick_exit", by_quick_exit, false},
    {"SIGKILL", by_sigkill, true},
    {"SIGTERM", by_sigterm, true},
};

static action *last_act;

static void choose_death(struct end *end, long index)
{
    (void)end;
    last_act = deaths[index].act;
}

static void send_and_die(struct end *end)
{
    put(end, 20000);
    last_act(end);
}

/*
 * On RDMA, bytes in flight die with their process. So for one that is killed just after a send, the
 * promise is weaker than TCP's: everything and then the end, or else ECONNRESET.
 */
static void read_the_legacy(const struct death *death)
{
    if (death->sudden && surroundings.transport >= SHUNT_PATH_VERBS)
        take_exactly_or_loudly(near);
    else
        take_to_the_end(near);
}

CASE_FOR_EACH(straight_after_a_send, TWO_PROCESSES, deaths)
{
    at_with(far, choose_death, each - deaths);
    puppet_perish(send_and_die);
    read_the_legacy(each);
    hang_up(near);
    check_for_leaks(near);
}

CASE_FOR_EACH(with_a_full_window, TWO_PROCESSES, deaths)
{
    fill(far);
    puppet_perish(each->act);
    read_the_legacy(each);
}

CASE_FOR_EACH(straight_after_close, TWO_PROCESSES, deaths)
{
    fill(far);
    hang_up(far);
    puppet_perish(each->act);
    take_to_the_end(near);
}

static void flood_close_and_die(struct end *end)
{
    put(end, 900000);
    close(end->fd);
    last_act(end);
}

CASE_FOR_EACH(as_soon_as_close_returns, TWO_PROCESSES, deaths)
{
    struct task *reader = start(near, take_to_the_end);

    at_with(far, choose_death, each - deaths);
    puppet_perish(flood_close_and_die);
    finish(reader);
}

static void stay_quiet_for_a_second(void)
{
    sleep_us(900000 + 100000L * surroundings.slowness);
}

static const struct named_value leftovers[] = {{"all_read", 0}, {"one_byte_unread", 1}};

CASE_FOR_EACH(after_a_quiet_second, TWO_PROCESSES, leftovers)
{
    deliver(near, 100);
    take(far, 100 - each->value);
    put(far, 3000);
    take(near, 3000);
    stay_quiet_for_a_second();
    puppet_perish(by_sigkill);
    take_to_the_end(near);
}

static void read_in_a_child(struct end *end)
{
    (void)end;
    finish(start_child(take_to_the_end));
}

static void read_by_stdio(struct end *end)
{
    static char bytes[MIB];
    FILE *stream = fdopen(end->fd, "r");

    accept_incoming(end, bytes, fread(bytes, 1, sizeof bytes, stream));
    note("stdio left %s, and then found %s", unread(end) ? "bytes" : "nothing",
         ferror(stream) ? error_name(errno) : "the end");
}

static void read_in_a_new_program(struct end *end)
{
    char command[64];

    snprintf(command, sizeof command, "test $(env -i /usr/bin/wc -c <&9) = %lu", unread(end));
    MUST(dup2(end->fd, 9));
    SEE(system(command)); /* NOLINT(cert-env33-c) */
}

static const struct named_action successors[] = {
    {"child", read_in_a_child}, {"stdio", read_by_stdio}, {"exec", read_in_a_new_program}};

/* It is killed before either end could think of a replay. On RDMA that needs a close. */
CASE_FOR_EACH(whoever_reads_on_gets_what_only_the_window_has, TWO_PROCESSES, successors)
{
    stay_quiet_for_a_second();
    deliver(far, 100000);
    if (surroundings.transport >= SHUNT_PATH_VERBS)
        at_with(far, shut, SHUT_WR);
    puppet_perish(by_sigkill);
    await_events(near, POLLRDHUP);
    each->act(near);
}

static const struct named_action own_successors[] = {{"child", read_in_a_child},
                                                     {"stdio", read_by_stdio}};

CASE_FOR_EACH(whoever_reads_on_gets_the_bytes_before_a_reset, TWO_PROCESSES, own_successors)
{
    deliver(far, 30000);
    reset(far);
    await_events(near, RESET_EVENTS);
    each->act(near);
}

CASE_FOR_EACH(after_answering_a_half_close, TWO_PROCESSES, deaths)
{
    put(near, 100);
    shut(near, SHUT_WR);
    await_events(far, POLLRDHUP);
    take_to_the_end(far);
    deliver(far, 100);
    puppet_perish(each->act);
    await_events(near, POLLRDHUP);
    read_the_legacy(each);
}

static void shrink_send_buffer(struct end *end)
{
    set_option(end->fd, SOL_SOCKET, SO_SNDBUF, 64 * KIB);
}

static void read_after_a_second(struct end *end)
{
    sleep_us(1000000);
    take_to_the_end(end);
}

CASE(with_unsent_bytes_from_before_the_upgrade, TWO_PROCESSES)
{
    hang_up(near);
    hang_up(far);
    start_listening(near);
    open_socket(far);
    at(far, shrink_send_buffer);
    dial(far);
    fill(far);
    pick_up(near);
    await_upgrade(far);
    fill(far);
    struct task *reader = start(near, read_after_a_second);
    puppet_perish(by_exit);
    finish(reader);
}

CASE_FOR_EACH(with_unread_data, TWO_PROCESSES, deaths)
{
    deliver(near, 100);
    puppet_perish(each->act);
    await_events(near, RESET_EVENTS);
    receive_blocking(near);
    try_send(near, 0);
}

static void await_the_end(struct end *end)
{
    await_events(end, POLLIN | POLLRDHUP);
}

CASE_FOR_EACH(under_a_waiting_reader, TWO_PROCESSES, deaths)
{
    struct task *waiter = blocked(start(near, await_the_end));

    puppet_perish(each->act);
    finish(waiter);
    read_the_legacy(each);
}

CASE_FOR_EACH(under_a_blocked_writer, TWO_PROCESSES, deaths)
{
    struct task *writer = blocked(start(near, send_until_error));

    await_events(far, POLLIN);
    puppet_perish(each->act);
    finish(writer);
}

CASE(while_its_own_thread_is_blocked, TWO_PROCESSES)
{
    put(far, 1000);
    blocked(start(far, receive_blocking));
    puppet_perish(by_exit);
    take_to_the_end(near);
}

static void say_last_words(void)
{
    put(far, 500);
}

static void exit_with_last_words(struct end *end)
{
    put(end, 500);
    atexit(say_last_words);
    exit(0);
}

CASE(an_exit_handler_can_still_send, TWO_PROCESSES)
{
    puppet_perish(exit_with_last_words);
    take_to_the_end(near);
}
