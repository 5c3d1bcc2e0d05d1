#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/call.h"
#include "runtime/own_fd.h"
#include "runtime/signals.h"
#include "unit.h"
#include "util/clock.h"

enum { FORKS = 300, NUMBERS = 1100 };

static _Atomic bool stopping;
static _Atomic int forks_done;
static _Atomic int leaky_children;
static int open_at_first;

static int count_open(void)
{
    int count = 0;

    for (int fd = 0; fd < NUMBERS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void *churn(void *unused)
{
    while (!stopping) {
        struct own_fd own = {0};
        struct own_fd copy = {0};
        bool is_nested = call_enter();

        own_adopt(&own, eventfd(0, 0));
        own_duplicate(&copy, own_fd(&own));
        own_close(&own);
        own_close(&copy);
        call_leave(is_nested);
    }
    return unused;
}

static void fork_and_count(int signal)
{
    int status = 0;

    (void)signal;
    fork_lock_take_exclusive();

    pid_t child = _Fork();
    if (child == 0) {
        own_close_all();
        _exit(count_open() != open_at_first);
    }
    fork_lock_release_exclusive();
    own_finish_closing();
    leaky_children += waitpid(child, &status, 0) != child || status != 0;
    forks_done++;
}

static void fork_beside_churn(bool in_its_handler)
{
    struct sigaction action = {.sa_handler = fork_and_count};
    pthread_t churner;

    open_at_first = count_open();
    stopping = false;
    forks_done = leaky_children = 0;
    signals_wrap(SIGUSR1, &action);
    sigaction(SIGUSR1, &action, NULL);
    assert_int_equal(pthread_create(&churner, NULL, churn, NULL), 0);
    for (int done = 0; done < FORKS; done++) {
        if (in_its_handler)
            pthread_kill(churner, SIGUSR1);
        else
            fork_and_count(0);
        do
            thread_nap(100 * MICROSECONDS);
        while (forks_done == done);
    }
    stopping = true;
    pthread_join(churner, NULL);
    assert_int_equal(leaky_children, 0);
    assert_int_equal(count_open(), open_at_first);
}

TEST(no_child_keeps_a_descriptor_that_another_thread_opens_or_closes)
{
    fork_beside_churn(false);
}

TEST(nor_does_the_child_of_a_handler_that_interrupted_that_thread)
{
    fork_beside_churn(true);
}

static void *open_one(void *own)
{
    own_adopt(own, eventfd(0, 0));
    return NULL;
}

/* As when another library's pthread_atfork handler wants a lock that the thread holds. */
TEST(a_fork_may_wait_for_a_thread_that_opens_one)
{
    struct own_fd own = {0};
    pthread_t opener;

    open_at_first = count_open();
    fork_lock_take_exclusive();
    assert_int_equal(pthread_create(&opener, NULL, open_one, &own), 0);
    pthread_join(opener, NULL);
    assert_true(own_is_open(&own));
    own_close(&own);
    fork_lock_release_exclusive();
    own_finish_closing();
    assert_int_equal(count_open(), open_at_first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_child_keeps_a_descriptor_that_another_thread_opens_or_closes),
        cmocka_unit_test(nor_does_the_child_of_a_handler_that_interrupted_that_thread),
        cmocka_unit_test(a_fork_may_wait_for_a_thread_that_opens_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
