#include "rig/case.h"

#include <signal.h>
#include <stdlib.h>

#include "rig/actions.h"
#include "rig/connection.h"
#include "rig/leaks.h"
#include "rig/task.h"

static struct test_case *first;
static struct test_case **last = &first;

void case_register(struct test_case *test)
{
    *last = test;
    last = &test->next;
}

const struct test_case *case_first(void)
{
    return first;
}

static void close_and_check_for_leaks(void)
{
    if (near->fd >= 0)
        hang_up(near);
    if (far->fd >= 0)
        hang_up(far);
    check_for_leaks(near);
    check_for_leaks(far);
}

void case_perform(const struct test_case *test, size_t variant, bool two_processes,
                  struct trace *trace)
{
    trace_begin(trace);
    catch_signal(SIGPIPE, SA_RESTART);
    connection_prepare();
    leaks_prepare();
    tasks_prepare();
    ends_create(two_processes);

    if (!(test->traits & UNCONNECTED))
        connect_accelerated(near);
    test->body(variant);
    if (test->traits & STAYS_FAST)
        prove_still_accelerated();
    if (test->traits & NO_LEAKS)
        close_and_check_for_leaks();
    REQUIRE(connection_was_proved());
    REQUIRE(signals_caught(SIGPIPE) == 0);

    ends_dismiss();
    if (trace->verdict == VERDICT_RUNNING)
        trace->verdict = VERDICT_FINISHED;
    exit(0);
}
