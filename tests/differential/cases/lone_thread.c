/* What depends on how many threads a process has, where Shunt's own must not count. */
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "rig/rig.h"

static pthread_t main_thread;
static action *last_act;

static void note_exit(void)
{
    note("the exit handlers ran");
}

static void *outlive_main_thread(void *end)
{
    REQUIRE(pthread_join(main_thread, NULL) == 0);
    last_act(end);
    return NULL;
}

static noreturn void leave_to_a_thread(struct end *end, action *act)
{
    pthread_t last;

    main_thread = pthread_self();
    last_act = act;
    atexit(note_exit);
    REQUIRE(pthread_create(&last, NULL, outlive_main_thread, end) == 0);
    pthread_exit(NULL);
}

/* The pause is longer than Shunt takes to notice that no thread is left. */
static void pause_and_send(struct end *end)
{
    sleep_us(300L * 1000);
    put(end, 20000);
}

static void send_accelerated(struct end *end)
{
    pause_and_send(end);
    REQUIRE(is_upgraded(end));
}

static void main_thread_alone(struct end *end)
{
    put(end, 20000);
    atexit(note_exit);
    pthread_exit(NULL);
}

static void another_thread(struct end *end)
{
    leave_to_a_thread(end, send_accelerated);
}

static void pause_in_destructor(void *end)
{
    pause_and_send(end);
}

static void slow_destructor(struct end *end)
{
    pthread_key_t key;

    REQUIRE(pthread_key_create(&key, pause_in_destructor) == 0);
    pthread_setspecific(key, end);
    pthread_exit(NULL);
}

static void unflushed_stream(struct end *end)
{
    end->sent += fwrite(outgoing(end), 1, 700, fdopen(end->fd, "w"));
    pthread_exit(NULL);
}

static void terminate(void)
{
    kill(getpid(), SIGTERM);
    stay_quiet();
}

static void terminated_at_exit(struct end *end)
{
    force_hand_back(end);
    atexit(terminate);
    pthread_exit(NULL);
}

static void without_proc(struct end *end)
{
    if (unshare(CLONE_NEWNS) < 0)
        skip("this user cannot make a mount namespace");
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    MUST(mount("none", "/proc", "tmpfs", 0, NULL));
    leave_to_a_thread(end, pause_and_send);
}

static const struct named_action endings[] = {
    {"main_thread", main_thread_alone},   {"another_thread", another_thread},
    {"slow_destructor", slow_destructor}, {"unflushed_stream", unflushed_stream},
    {"terminated", terminated_at_exit},   {"without_proc", without_proc},
};

CASE_FOR_EACH(the_last_one_ends_the_process, TWO_PROCESSES, endings)
{
    puppet_perish(each->act);
    take_to_the_end(near);
}

/* This starts Shunt's threads. It need not upgrade: the device model finds a process by its main
 * thread. */
static void connect_and_send(struct end *end)
{
    open_socket(end);
    dial(end);
    pause_and_send(end);
}

static void leave_and_connect(struct end *end)
{
    leave_to_a_thread(end, connect_and_send);
}

static void answer(struct end *end)
{
    pick_up(end);
    take_to_the_end(end);
}

CASE(the_first_connection_may_follow_the_main_thread, TWO_PROCESSES)
{
    hang_up(near);
    hang_up(far);
    start_listening(far);

    struct task *server = start(far, answer);
    pid_t child = MUST(fork());
    if (child == 0)
        leave_and_connect(near);
    reap(child);
    finish(server);
}

static void enter_user_namespace(struct end *end)
{
    (void)end;
    SEE(unshare(CLONE_NEWUSER));
}

static void enter_mount_namespace(struct end *end)
{
    (void)end;
    SEE(setns(MUST(open("/proc/self/ns/mnt", O_RDONLY)), CLONE_NEWNS));
}

static const struct named_action entries[] = {{"unshare", enter_user_namespace},
                                              {"setns", enter_mount_namespace}};

CASE_FOR_EACH(it_may_enter_a_namespace, PLAIN, entries)
{
    leave_data_both_ways(near);
    each->act(near);
    converse();
}

static void close_by_range(struct end *end)
{
    SEE(close_range(end->fd, end->fd, CLOSE_RANGE_UNSHARE));
}

static void unshare_and_close(struct end *end)
{
    MUST(unshare(CLONE_FILES));
    SEE(close(end->fd));
}

static const struct named_action partings[] = {{"close_range", close_by_range},
                                               {"unshare", unshare_and_close}};

CASE_FOR_EACH(one_with_its_own_table_closes_for_itself, PLAIN, partings)
{
    leave_data_both_ways(near);
    finish(start(near, each->act));
    converse();
}
