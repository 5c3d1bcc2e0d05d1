/* Ways to reach a socket other than libc's socket calls. */
#include <aio.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "rig/rig.h"

static char bytes[16 * KIB];

static void read_through(FILE *stream)
{
    RECEIVED(near, bytes, (long)fread(bytes, 1, unread(near), stream));
}

static void write_through(FILE *stream)
{
    SENT(near, (long)fwrite(outgoing(near), 1, 700, stream));
    SEE(fflush(stream));
}

CASE(fdopen_reads_writes_and_closes, NO_LEAKS)
{
    leave_data_both_ways(near);
    FILE *stream = fdopen(near->fd, "r+");
    read_through(stream);
    write_through(stream);
    converse();
    SEE(fclose(stream));
    near->fd = -1;
    take_to_the_end(far);
}

CASE(fclose_frees_the_number, NO_LEAKS)
{
    int number = near->fd;

    put(near, 300);
    SEE(fclose(fdopen(number, "w")));
    near->fd = -1;
    SEE(file_holding("a file", 6) == number);
    PEEKED(near, bytes, read(number, bytes, sizeof bytes));
    take_to_the_end(far);
}

CASE(fdopen_follows_a_full_window, NO_LEAKS | THREADED)
{
    fill(near);
    struct task *reader = start(far, take_to_the_end);
    FILE *stream = fdopen(near->fd, "w");
    write_through(stream);
    SEE(fclose(stream));
    near->fd = -1;
    finish(reader);
}

static void reconnect(void)
{
    hang_up(far);
    connect_accelerated(near);
}

static void receive_two(struct end *end)
{
    RECEIVED(end, bytes, recv(end->fd, bytes, 2, MSG_WAITALL));
}

/* Either thread may be the first to wake after the hand-back. */
CASE(fdopen_leaves_a_blocked_reader_waiting, THREADED)
{
    for (int round = 0; round < 24 / surroundings.slowness; round++) {
        int ahead = round % 2;

        deliver(far, ahead);
        struct task *reader = blocked(start(near, receive_two));
        FILE *stream = fdopen(near->fd, "w");
        put(far, 2 - ahead);
        finish(reader);
        SEE(fclose(stream));
        reconnect();
    }
}

CASE(fdopen_keeps_a_spent_one_shot_registration, PLAIN)
{
    int set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);

    deliver(far, 1);
    see_set(set, -1);
    FILE *stream = fdopen(near->fd, "w");
    see_set(set, 0);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLONESHOT, 1);
    see_set(set, 0);
    SEE(fclose(stream));
    near->fd = -1;
}

CASE(standard_streams_can_be_a_socket, PLAIN)
{
    leave_data_both_ways(near);
    SEE(dup2(near->fd, STDIN_FILENO));
    SEE(dup2(near->fd, STDOUT_FILENO));
    read_through(stdin);
    write_through(stdout);
    take_unread(far);
}

static void receive_text(struct end *end)
{
    char text[12];

    PEEKED(end, text, recv(end->fd, text, sizeof text, MSG_WAITALL));
}

CASE(dprintf_stays_in_order, NO_LEAKS)
{
    put(near, 300);
    SEE(dprintf(near->fd, "%s %d", "answer:", 4242));
    take_unread(far);
    at(far, receive_text);
    converse();
}

CASE(splice_reads_from_it, NO_LEAKS)
{
    int pipe_ends[2];

    MUST(pipe(pipe_ends));
    leave_data_both_ways(near);
    SEE(splice(near->fd, NULL, pipe_ends[1], NULL, 1000, 0));
    RECEIVED(near, bytes, read(pipe_ends[0], bytes, sizeof bytes));
    converse();
}

CASE(splice_writes_to_it, NO_LEAKS)
{
    int pipe_ends[2];

    MUST(pipe(pipe_ends));
    leave_data_both_ways(near);
    MUST(write(pipe_ends[1], outgoing(near), 1000));
    SENT(near, splice(pipe_ends[0], NULL, near->fd, NULL, 1000, 0));
    converse();
}

CASE(sendfile_reads_from_it, NO_LEAKS)
{
    int pipe_ends[2];

    MUST(pipe(pipe_ends));
    leave_data_both_ways(near);
    SEE(sendfile(pipe_ends[1], near->fd, NULL, 1000));
    RECEIVED(near, bytes, read(pipe_ends[0], bytes, sizeof bytes));
    converse();
}

static void send_urgent_byte(struct end *end)
{
    SEE(send(end->fd, "!", 1, MSG_OOB));
}

CASE(urgent_data_keeps_its_place, NO_LEAKS)
{
    put(far, 100);
    at(far, send_urgent_byte);
    await_events(near, POLLPRI);
    see_events(near);
    SEE(sockatmark(near->fd));
    PEEKED(near, bytes, recv(near->fd, bytes, 1, MSG_OOB));
    put(far, 200);
    receive_blocking(near);
    SEE(sockatmark(near->fd));
    take_unread(near);
}

CASE(urgent_data_can_be_inline, NO_LEAKS)
{
    set_option(near->fd, SOL_SOCKET, SO_OOBINLINE, true);
    put(far, 100);
    at(far, send_urgent_byte);
    await_events(near, POLLPRI);
    receive_blocking(near);
    PEEKED(near, bytes, recv(near->fd, bytes, sizeof bytes, 0));
    converse();
}

CASE(urgent_data_raises_sigurg, PLAIN)
{
    catch_signal(SIGURG, SA_RESTART);
    MUST(fcntl(near->fd, F_SETOWN, getpid()));
    at(far, send_urgent_byte);
    AWAIT(signals_caught(SIGURG));
    await_events(near, POLLPRI);
    PEEKED(near, bytes, recv(near->fd, bytes, 1, MSG_OOB));
}

static void async_by_fcntl(struct end *end)
{
    SEE(fcntl(end->fd, F_SETFL, O_ASYNC));
}

static void async_by_ioctl(struct end *end)
{
    SEE(ioctl(end->fd, FIOASYNC, &(int){true}));
}

static const struct named_action async_modes[] = {{"O_ASYNC", async_by_fcntl},
                                                  {"FIOASYNC", async_by_ioctl}};

CASE_FOR_EACH(arrivals_raise_sigio, PLAIN, async_modes)
{
    catch_signal(SIGIO, SA_RESTART);
    MUST(fcntl(near->fd, F_SETOWN, getpid()));
    each->act(near);
    for (int i = 0; i < 2; i++) {
        put(far, 100);
        AWAIT(signals_caught(SIGIO));
        take_unread(near);
    }
}

CASE(lio_listio_keeps_its_place, PLAIN)
{
    leave_data_both_ways(near);

    struct aiocb reading = {near->fd, LIO_READ, .aio_buf = bytes, .aio_nbytes = 100};
    struct aiocb writing = {near->fd, LIO_WRITE, .aio_buf = outgoing(near), .aio_nbytes = 100};
    SEE(lio_listio(LIO_WAIT, (struct aiocb *[]){&writing, NULL, &reading}, 3, NULL));
    SENT(near, aio_return(&writing));
    RECEIVED(near, bytes, aio_return(&reading));
    converse();
}

CASE(syscall_moves_bytes, PLAIN)
{
    struct pollfd entry = {near->fd, POLLIN, 0};
    fd_set readable;
    int size;

    leave_data_both_ways(near);
    SEE(syscall(SYS_ppoll, &entry, 1, NULL, NULL, 0));
    FD_ZERO(&readable);
    FD_SET(near->fd, &readable);
    SEE(syscall(SYS_pselect6, near->fd + 1, &readable, NULL, NULL, NULL, NULL));
    SEE(syscall(SYS_ioctl, near->fd, FIONREAD, &size) < 0 ? -1 : size);
    RECEIVED(near, bytes, syscall(SYS_read, near->fd, bytes, 10));
    RECEIVED(near, bytes, syscall(SYS_readv, near->fd, &(struct iovec){bytes, 10}, 1));
    RECEIVED(near, bytes, syscall(SYS_recvfrom, near->fd, bytes, 10, 0, NULL, NULL));
    SENT(near, syscall(SYS_write, near->fd, outgoing(near), 10));
    SENT(near, syscall(SYS_writev, near->fd, &(struct iovec){outgoing(near), 10}, 1));
    SENT(near, syscall(SYS_sendto, near->fd, outgoing(near), 10, 0, NULL, 0));
    converse();
    put(near, 100);
    SEE(syscall(SYS_shutdown, near->fd, SHUT_WR));
    take_to_the_end(far);
}

CASE(syscall_duplicates_and_closes, NO_LEAKS)
{
    int original = near->fd;

    leave_data_both_ways(near);
    near->fd = (int)SEE(syscall(SYS_dup, original));
    SEE(syscall(SYS_close, original));
    converse();
    put(near, 100);
    SEE(syscall(SYS_close, near->fd));
    SEE(write(near->fd, "x", 1));
    near->fd = -1;
    take_to_the_end(far);
}

enum { HIGH_FROM = 100, LOOP_TO = 2048 };

static void close_in_a_loop(struct end *end)
{
    int closed = 0;

    (void)end;
    for (int fd = HIGH_FROM; fd < LOOP_TO; fd++)
        closed += close(fd) == 0;
    note("%d descriptors were open", closed);
}

/* An old kernel lacks the call. */
static void close_the_range(struct end *end)
{
    if (SEE(close_range(HIGH_FROM, ~0U, 0)) != 0)
        close_in_a_loop(end);
}

static void close_the_range_by_syscall(struct end *end)
{
    if (SEE(syscall(SYS_close_range, HIGH_FROM, ~0U, 0)) != 0)
        close_in_a_loop(end);
}

static void close_from(struct end *end)
{
    (void)end;
    closefrom(HIGH_FROM);
}

static void overwrite_with(int source)
{
    for (int fd = HIGH_FROM; fd < 1200 && fd < descriptor_limit() - 100; fd++)
        MUST(dup2(source, fd));
}

static const struct named_action sweeps[] = {
    {"loop", close_in_a_loop},
    {"close_range", close_the_range},
    {"closefrom", close_from},
    {"syscall", close_the_range_by_syscall},
};

CASE_FOR_EACH(closing_all_else_spares_it, NO_LEAKS | STAYS_FAST, sweeps)
{
    leave_data_both_ways(near);
    each->act(near);
    take_unread(near);
    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

/* That takes Shunt's descriptors, so the whole process returns to TCP. */
CASE(overwriting_all_else_loses_nothing, 0)
{
    leave_data_both_ways(near);
    overwrite_with(STDIN_FILENO);
    closefrom(HIGH_FROM);
    take_unread(near);
    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

CASE(overwriting_everything_ends_it_in_order, 0)
{
    MUST(dup2(near->fd, HIGH_FROM + 1));
    put(near, 20000);
    hang_up(near);
    overwrite_with(STDIN_FILENO);
    take_to_the_end(far);
}

static const struct wait_call *chosen_wait;

static void wait_to_read(struct end *end)
{
    see_wait(chosen_wait, end->fd, POLLIN, -1);
}

CASE_FOR_EACH(overwriting_all_else_spares_a_waiter, 0, wait_calls)
{
    int idle[2];

    MUST(pipe(idle));
    chosen_wait = each;
    struct task *waiter = blocked(start(near, wait_to_read));
    overwrite_with(idle[0]);
    put(far, 1);
    finish(waiter);
}

enum { MARKED_OFFSET = 7 };

/* Shunt's threads get the lowest free number for a moment, whenever they make a descriptor. */
static bool is_upgraded_after_overwriting(int file)
{
    int lowest = MUST(dup(file));

    for (int turn = 0; turn < 100; turn++) {
        MUST(close(lowest));
        sched_yield();
        MUST(dup2(file, lowest));
        sched_yield();
        REQUIRE(lseek(lowest, 0, SEEK_CUR) == MARKED_OFFSET);
    }
    MUST(close(lowest));
    return is_upgraded(near);
}

CASE(a_free_number_can_be_overwritten_during_an_upgrade, UNCONNECTED | NO_LEAKS | TWO_PROCESSES)
{
    int file = MUST(memfd_create("file", 0));

    MUST(lseek(file, MARKED_OFFSET, SEEK_SET));
    for (int round = 0; round < 40 / surroundings.slowness; round++) {
        connect_ends(round % 2 ? near : far);
        AWAIT(is_upgraded_after_overwriting(file));
        prove_accelerated();
        hang_up(near);
        hang_up(far);
    }
    MUST(close(file));
}

CASE_FOR_EACH(closing_everything_ends_it_in_order, NO_LEAKS, sweeps)
{
    MUST(dup2(near->fd, HIGH_FROM + 1));
    put(near, 20000);
    hang_up(near);
    each->act(near);
    take_to_the_end(far);
    hang_up(far);
    connect_accelerated(near);
}

CASE(close_range_can_merely_set_cloexec, STAYS_FAST)
{
    SEE(close_range(3, ~0U, CLOSE_RANGE_CLOEXEC));
    SEE(fcntl(near->fd, F_GETFD));
    SEE(close_range(near->fd, near->fd - 1, 0));
}
