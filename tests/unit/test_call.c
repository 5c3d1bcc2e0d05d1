/* Each test signals itself in the middle of a call, and compares the order of the steps taken. */
#include <stdlib.h>

#include "runtime/call.h"
#include "runtime/signals.h"
#include "unit.h"

static char steps[16];
static sigjmp_buf way_out;

static void step(char name)
{
    steps[strlen(steps)] = name;
}

static void install(int number, struct sigaction action)
{
    assert_true(signals_wrap(number, &action));
    assert_int_equal(sigaction(number, &action, NULL), 0);
}

static void handle_with(void (*handler)(int), int flags)
{
    memset(steps, 0, sizeof steps);
    install(SIGUSR1, (struct sigaction){.sa_handler = handler, .sa_flags = flags});
}

static void just_return(int number)
{
    step(number == SIGUSR1 ? 'h' : 'i');
}

static void return_if_blocked(int number)
{
    sigset_t blocked;

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, number))
        just_return(number);
}

static void jump_out(int number)
{
    step('h');
    siglongjmp(way_out, number);
}

static void interrupted_work(void)
{
    step('1');
    raise(SIGUSR1);
    step('2');
}

static __attribute__((noinline)) void make_call(void (*work)(void))
{
    RUN_AS_CALL(work());
    step('r');
}

static void expect(void (*work)(void), const char *expected)
{
    sigset_t blocked;

    if (sigsetjmp(way_out, true))
        step('j');
    else
        make_call(work);
    assert_string_equal(steps, expected);
    assert_false(thread.in_call || thread.signal);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGUSR1) || sigismember(&blocked, SIGUSR2));
}

TEST(a_handler_waits_for_the_end_of_the_call)
{
    static char stack[256 * KIB];
    static const int flags[] = {0, SA_NODEFER, SA_ONSTACK, SA_RESTART};
    stack_t before;

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &before);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        handle_with(just_return, flags[i]);
        expect(interrupted_work, "12hr");
        handle_with(jump_out, flags[i]);
        expect(interrupted_work, "12hj");
    }
    sigaltstack(&before, NULL);
}

TEST(a_one_time_handler_runs_once)
{
    struct sigaction after;

    handle_with(just_return, (int)SA_RESETHAND);
    expect(interrupted_work, "12hr");
    sigaction(SIGUSR1, NULL, &after);
    assert_true(after.sa_handler == SIG_DFL);
}

static void work_with_inner_call(void)
{
    make_call(interrupted_work);
    step('3');
}

TEST(it_waits_for_the_outermost_call)
{
    handle_with(jump_out, 0);
    expect(work_with_inner_call, "12r3hj");
}

static void work_with_two_signals(void)
{
    interrupted_work();
    raise(SIGUSR2);
}

/* The kernel stacks the frames, so the later signal's handler runs first. */
TEST(two_signals_are_both_handled)
{
    handle_with(return_if_blocked, 0);
    install(SIGUSR2, (struct sigaction){.sa_handler = return_if_blocked});
    expect(work_with_two_signals, "12ihr");
}

static void step_with_value(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    step(info->si_code == SI_QUEUE ? (char)info->si_value.sival_int : '?');
}

static void work_with_a_value(void)
{
    pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){.sival_int = 'v'});
    step('1');
}

TEST(a_held_signal_keeps_its_information)
{
    memset(steps, 0, sizeof steps);
    install(SIGRTMIN, (struct sigaction){.sa_sigaction = step_with_value, .sa_flags = SA_SIGINFO});
    expect(work_with_a_value, "1vr");
}

static void note_kind_of_signal(void)
{
    raise(SIGUSR1);
    step(thread.signal == SIGNAL_RESTARTS ? 'R' : thread.signal == SIGNAL_INTERRUPTS ? 'I' : '?');
}

static void note_kind_of_two_signals(void)
{
    raise(SIGUSR2);
    note_kind_of_signal();
}

TEST(the_call_learns_whether_to_restart)
{
    handle_with(just_return, SA_RESTART);
    expect(note_kind_of_signal, "Rhr");
    handle_with(just_return, 0);
    expect(note_kind_of_signal, "Ihr");
    handle_with(just_return, 0);
    install(SIGUSR2, (struct sigaction){.sa_handler = just_return, .sa_flags = SA_RESTART});
    expect(note_kind_of_two_signals, "Iihr");
}

static void undo(void *unused)
{
    (void)unused;
    step('u');
}

static long work_then_sleep(void)
{
    interrupted_work();
    return INTERRUPTIBLE((step('s'), 0));
}

static void work_with_undo(void)
{
    (void)UNDO_IF_ABANDONED(work_then_sleep(), undo, NULL);
}

TEST(a_held_signal_is_handled_before_a_sleep)
{
    handle_with(just_return, 0);
    expect(work_with_undo, "12hsr");
    handle_with(jump_out, 0);
    expect(work_with_undo, "12huj");
}

static void work_that_sleeps(void)
{
    (void)UNDO_IF_ABANDONED(INTERRUPTIBLE(raise(SIGUSR1)), undo, NULL);
}

TEST(a_jump_out_of_a_sleep_undoes_it)
{
    handle_with(jump_out, 0);
    expect(work_that_sleeps, "huj");
}

static void exit_thread(int number)
{
    (void)number;
    step('h');
    pthread_exit(steps);
}

static void *run_thread(void *work)
{
    make_call(*(void (**)(void))work);
    return NULL;
}

static void expect_exit(void (*work)(void), const void *value, const char *expected)
{
    pthread_t id;
    void *result = NULL;

    pthread_create(&id, NULL, run_thread, &work);
    pthread_join(id, &result);
    assert_string_equal(steps, expected);
    assert_true(result == value);
}

TEST(an_exit_waits_as_a_jump_does)
{
    handle_with(exit_thread, 0);
    expect_exit(interrupted_work, steps, "12h");
    handle_with(exit_thread, 0);
    expect_exit(work_with_undo, steps, "12hu");
}

static void be_cancelled(void)
{
    step('1');
    pthread_cancel(pthread_self());
    step('2');
}

static void *call_with_asynchronous_cancellation(void *unused)
{
    call_set_cancel_type(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    make_call(be_cancelled);
    return unused;
}

TEST(asynchronous_cancellation_waits_for_the_end_of_the_call)
{
    pthread_t id;
    void *result = NULL;

    memset(steps, 0, sizeof steps);
    pthread_create(&id, NULL, call_with_asynchronous_cancellation, NULL);
    pthread_join(id, &result);
    assert_string_equal(steps, "12");
    assert_true(result == PTHREAD_CANCELED);
}

static void ask_if_in_handler(int number)
{
    (void)number;
    step(signal_handler_is_running() ? 'y' : 'n');
}

TEST(a_blocked_signal_is_not_taken_for_a_handler)
{
    sigset_t saved;

    handle_with(ask_if_in_handler, 0);
    raise(SIGUSR1);
    thread_hold_signals(&saved);
    ask_if_in_handler(0);
    thread_restore_signals(&saved);
    assert_string_equal(steps, "yn");
}

static __attribute__((noinline)) void ask_from_far_below(void)
{
    char *volatile room = __builtin_alloca(32 * KIB);

    ask_if_in_handler(0);
    (void)room;
}

TEST(nor_is_a_handler_that_has_jumped_out)
{
    handle_with(jump_out, 0);
    expect(interrupted_work, "12hj");
    ask_from_far_below();
    assert_string_equal(steps, "12hjn");
}

TEST(unwrapping_gives_back_the_programs_action)
{
    struct sigaction action = {.sa_handler = just_return, .sa_flags = SA_RESTART};

    assert_true(signals_wrap(SIGUSR1, &action));
    assert_true(action.sa_handler != just_return);
    signals_unwrap(&action);
    assert_true(action.sa_handler == just_return);
    assert_int_equal(action.sa_flags, SA_RESTART);
}

TEST(a_faults_handler_is_not_wrapped)
{
    struct sigaction action = {.sa_handler = just_return};

    assert_true(signals_wrap(SIGSEGV, &action));
    assert_true(action.sa_handler == just_return);
}

static bool has_finished;

/* A main thread that is made to exit would otherwise end the process with status 0. */
static void require_finish(void)
{
    if (!has_finished)
        abort();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handler_waits_for_the_end_of_the_call),
        cmocka_unit_test(a_one_time_handler_runs_once),
        cmocka_unit_test(it_waits_for_the_outermost_call),
        cmocka_unit_test(two_signals_are_both_handled),
        cmocka_unit_test(a_held_signal_keeps_its_information),
        cmocka_unit_test(the_call_learns_whether_to_restart),
        cmocka_unit_test(a_held_signal_is_handled_before_a_sleep),
        cmocka_unit_test(a_jump_out_of_a_sleep_undoes_it),
        cmocka_unit_test(an_exit_waits_as_a_jump_does),
        cmocka_unit_test(asynchronous_cancellation_waits_for_the_end_of_the_call),
        cmocka_unit_test(a_blocked_signal_is_not_taken_for_a_handler),
        cmocka_unit_test(nor_is_a_handler_that_has_jumped_out),
        cmocka_unit_test(unwrapping_gives_back_the_programs_action),
        cmocka_unit_test(a_faults_handler_is_not_wrapped),
    };

    atexit(require_finish);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    has_finished = true;
    return failures;
}
