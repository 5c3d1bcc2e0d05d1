/* One socket and several threads. */
#include "rig/rig.h"

enum { CREW = 4, SHARE = 200 * 1024, RECORD = 40, RECORDS = 200 };

static _Atomic unsigned next_member;

static void run_crew(action *act)
{
    struct task *crew[CREW];

    for (int i = 0; i < CREW; i++)
        crew[i] = start(near, act);
    for (int i = 0; i < CREW; i++)
        finish(crew[i]);
}

/* Each byte names its writer and its place, since TCP may interleave sends that block. */
static void write_a_share(struct end *end)
{
    unsigned writer = next_member++;
    unsigned char block[1024];

    for (size_t done = 0; done < SHARE; done += sizeof block) {
        for (size_t i = 0; i < sizeof block; i++)
            block[i] = (done + i) % 61 * CREW + writer;
        REQUIRE(write(end->fd, block, sizeof block) == sizeof block);
    }
}

static void read_the_shares(struct end *end)
{
    size_t seen[CREW] = {0};
    unsigned char block[8 * KIB];

    for (long left = (long)CREW * SHARE, size; left > 0; left -= size) {
        REQUIRE((size = read(end->fd, block, sizeof block)) > 0);
        for (long i = 0; i < size; i++)
            REQUIRE(block[i] / CREW == seen[block[i] % CREW]++ % 61);
    }
    for (int i = 0; i < CREW; i++)
        note("writer %d sent %zu bytes in order", i, seen[i]);
}

CASE(several_writers_lose_nothing, STAYS_FAST | THREADED)
{
    struct task *reader = start(far, read_the_shares);

    run_crew(write_a_share);
    finish(reader);
}

static void write_records(struct end *end)
{
    char record[RECORD];

    memset(record, (int)next_member++, sizeof record);
    for (int i = 0; i < RECORDS; i++)
        REQUIRE(send_calls[i % 2].call(end->fd, record, sizeof record, 0) == sizeof record);
}

static void read_records(struct end *end)
{
    char record[RECORD];

    for (int i = 0; i < CREW * RECORDS; i++) {
        REQUIRE(recv(end->fd, record, sizeof record, MSG_WAITALL) == sizeof record);
        REQUIRE(memcmp(record, record + 1, sizeof record - 1) == 0);
    }
}

CASE(small_writes_are_not_interleaved, STAYS_FAST | THREADED)
{
    run_crew(write_records);
    at(far, read_records);
}

static _Atomic uint64_t bytes_read, sum_read;

static void read_a_share(struct end *end)
{
    unsigned char block[3000];
    long size;

    while ((size = read(end->fd, block, sizeof block)) > 0) {
        uint64_t sum = 0;

        for (long i = 0; i < size; i++)
            sum += block[i];
        sum_read += sum;
        bytes_read += size;
    }
    see("the last read", size);
}

static void send_and_close(struct end *end)
{
    put(end, 1 * MIB);
    hang_up(end);
}

CASE(several_readers_get_each_byte_once, NO_LEAKS | THREADED)
{
    struct task *writer = start(far, send_and_close);

    run_crew(read_a_share);
    finish(writer);
    note("%lu bytes with the sum %lu", (unsigned long)bytes_read, (unsigned long)sum_read);
}

static void read_one_byte(struct end *end)
{
    SEE(read(end->fd, &(char){0}, 1));
    end->received++;
}

CASE(one_send_serves_several_blocked_readers, STAYS_FAST | THREADED)
{
    struct task *readers[CREW];

    for (int i = 0; i < CREW; i++)
        readers[i] = blocked(start(near, read_one_byte));
    put(far, CREW);
    for (int i = 0; i < CREW; i++)
        finish(readers[i]);
}

static const struct named_value reading_ends[] = {{"SHUT_RD", SHUT_RD}, {"SHUT_RDWR", SHUT_RDWR}};
static const struct named_value writing_ends[] = {{"SHUT_WR", SHUT_WR}, {"SHUT_RDWR", SHUT_RDWR}};

static void await_input(struct end *end)
{
    await_events(end, POLLIN);
}

CASE_FOR_EACH(shutdown_wakes_a_reader, NO_LEAKS | THREADED, reading_ends)
{
    struct task *reader = blocked(start(near, receive_blocking));
    struct task *poller = blocked(start(near, await_input));

    shut(near, each->value);
    finish(reader);
    finish(poller);
}

CASE_FOR_EACH(shutdown_wakes_a_writer, NO_LEAKS | THREADED, writing_ends)
{
    struct task *writer = blocked(start(near, send_until_error));

    shut(near, each->value);
    finish(writer);
    take_to_the_end(far);
}

CASE(shut_wr_leaves_a_reader_waiting, NO_LEAKS | THREADED)
{
    struct task *reader = blocked(start(near, receive_blocking));

    shut(near, SHUT_WR);
    take_to_the_end(far);
    blocked(reader);
    put(far, 1);
    finish(reader);
}

/* How the JDK closes a socket that a thread is blocked on. */
CASE(dup2_and_a_signal_release_a_reader, NO_LEAKS)
{
    int dead[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, dead));
    close(dead[1]);
    catch_signal(SIGUSR1, SA_RESTART);
    put(near, 100);
    struct task *reader = blocked(start(near, receive_blocking));
    SEE(dup2(dead[0], near->fd));
    interrupt(reader, SIGUSR1);
    finish(reader);
    take_to_the_end(far);
}

static void replace_with_a_file(struct end *end)
{
    SEE(dup2(STDIN_FILENO, end->fd));
}

static void close_only(struct end *end)
{
    SEE(close(end->fd));
}

static const struct named_action removals[] = {{"close", close_only},
                                               {"dup2", replace_with_a_file}};

CASE_FOR_EACH(a_blocked_reader_keeps_its_socket_open, PLAIN, removals)
{
    struct task *reader = blocked(start(near, receive_blocking));

    each->act(near);
    stay_quiet();
    see_events(far);
    put(far, 1);
    finish(reader);
    take_to_the_end(far);
}

static const struct wait_call *chosen_wait;

static void wait_for_ever(struct end *end)
{
    see_wait(chosen_wait, end->fd, POLLIN, -1);
}

static void cancel(struct task *task)
{
    REQUIRE(pthread_cancel(task_thread(blocked(task))) == 0);
    finish(task);
}

CASE(a_cancelled_reader_leaves_the_socket_usable, STAYS_FAST | NO_LEAKS)
{
    cancel(start(near, receive_blocking));
    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

CASE(a_cancelled_wait_leaves_the_socket_usable, STAYS_FAST | NO_LEAKS)
{
    for (chosen_wait = wait_calls; chosen_wait < wait_calls + COUNT(wait_calls); chosen_wait++) {
        cancel(start(near, wait_for_ever));
        converse();
    }
}

/* The cancelled send does not say how much it had sent, so only the ending can be compared. */
CASE(a_cancelled_writer_leaves_the_socket_usable, NO_LEAKS)
{
    cancel(start(near, flood));
    hang_up(near);
    take_what_is_left(far);
}

static void receive_with_cancel_pending(struct end *end)
{
    pthread_cancel(pthread_self());
    receive_blocking(end);
}

static void send_with_cancel_pending(struct end *end)
{
    pthread_cancel(pthread_self());
    try_send(end, 0);
}

CASE(calls_that_need_not_block_are_cancellation_points, STAYS_FAST)
{
    deliver(far, 100);
    finish(start(near, receive_with_cancel_pending));
    finish(start(near, send_with_cancel_pending));
    see_readable_bytes(near);
    see_readable_bytes(far);
}

static void serve_one_request(struct end *end)
{
    take(end, 100);
    put(end, 200);
}

CASE(a_socket_moves_between_threads_that_exit, STAYS_FAST | NO_LEAKS | THREADED)
{
    for (int i = 0; i < 12; i++) {
        struct task *server = start(near, serve_one_request);

        if (i % 2)
            blocked(server);
        put(far, 100);
        finish(server);
        take_unread(far);
    }
}

static void connect_and_use(struct end *end)
{
    open_socket(end);
    dial(end);
    serve_one_request(end);
    await_upgrade(end);
    serve_one_request(end);
}

CASE(a_socket_outlives_the_thread_that_made_it, UNCONNECTED | STAYS_FAST | NO_LEAKS | THREADED)
{
    start_listening(far);
    struct task *maker = start(near, connect_and_use);
    pick_up(far);
    put(far, 100);
    take(far, 200);
    await_upgrade(far);
    put(far, 100);
    finish(maker);

    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

static void wait_a_moment(struct end *end)
{
    REQUIRE(poll(&(struct pollfd){end->fd, POLLIN, 0}, 1, 1) == 0);
}

CASE(exited_threads_do_not_pile_up_descriptors, STAYS_FAST | THREADED)
{
    enum { THREADS = 40 };

    finish(start(near, wait_a_moment));
    int before = count_descriptors();
    for (int i = 0; i < THREADS; i++)
        finish(start(near, wait_a_moment));
    REQUIRE(count_descriptors() - before < THREADS / 4);
}
