/* Who leads a context, and so sleeps on its doorbell. */
#include "manual_service.h"
#include "transport/waiter.h"
#include "unit.h"

static struct context context;
static struct waiter first, second;
static unsigned drains;
static bool is_armed;

static void drain(struct context *unused)
{
    (void)unused;
    drains++;
}

static void arm(struct context *unused, bool armed)
{
    (void)unused;
    is_armed = armed;
}

static void acknowledge(struct context *unused)
{
    (void)unused;
}

static int start(void **state)
{
    static const struct context_operations operations = {NULL, drain, arm, acknowledge};

    (void)state;
    context_close(&context);
    context = (struct context){.operations = &operations};
    context_start(&context);
    waiter_init(&first);
    waiter_init(&second);
    drains = 0;
    is_armed = false;
    return 0;
}

static bool service_leads(void)
{
    return context.doorbell.events;
}

TEST(the_service_thread_leads_an_idle_context_until_a_thread_joins)
{
    run_tasks();
    assert_true(service_leads() && is_armed);
    assert_int_equal(run_tasks(), 0);

    drains = 0;
    waiter_join(&first, &context);
    assert_true(first.members->leads && is_armed);
    assert_false(service_leads());
    assert_int_equal(drains, 1);
}

TEST(a_lone_thread_that_leaves_has_nobody_woken_in_its_place)
{
    waiter_join(&first, &context);
    waiter_leave(&first);
    assert_false(service_leads() || is_armed);
}

TEST(a_sleeper_is_never_left_without_a_leader)
{
    waiter_join(&first, &context);
    waiter_join(&second, &context);
    assert_false(second.members->leads);

    drains = 0;
    waiter_leave(&first);
    assert_true(service_leads() && is_armed);
    assert_int_equal(drains, 1);
    assert_int_equal(second.state, 0);
}

TEST(threads_that_keep_draining_spare_the_service_thread_until_they_stop)
{
    for (int i = 0; i < 100; i++)
        context_drain(&context);
    context.period_end = clock_now();
    context_delegate(&context);
    assert_false(service_leads() || is_armed);

    context.period_end = clock_now();
    run_tasks();
    assert_true(service_leads() && is_armed);
}

TEST(a_leader_with_idle_lanes_makes_way_for_a_thread_with_traffic)
{
    waiter_join(&first, &context);
    waiter_join(&second, &context);
    for (int ring = 0; ring < 10 && first.members->leads; ring++) {
        context_take_ring(first.members);
        context_stay(first.members);
    }
    assert_false(first.members->leads);
    waiter_leave(&second);
    waiter_join(&second, &context);
    assert_true(second.members->leads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_service_thread_leads_an_idle_context_until_a_thread_joins,
                               start),
        cmocka_unit_test_setup(a_lone_thread_that_leaves_has_nobody_woken_in_its_place, start),
        cmocka_unit_test_setup(a_sleeper_is_never_left_without_a_leader, start),
        cmocka_unit_test_setup(threads_that_keep_draining_spare_the_service_thread_until_they_stop,
                               start),
        cmocka_unit_test_setup(a_leader_with_idle_lanes_makes_way_for_a_thread_with_traffic, start),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
