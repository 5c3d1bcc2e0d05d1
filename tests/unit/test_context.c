/* When the service thread sleeps on a context's doorbell. */
#include "manual_service.h"
#include "transport/context.h"
#include "unit.h"

static struct context context;
static unsigned drains;

static void drain(struct context *unused)
{
    (void)unused;
    drains++;
}

static void arm(struct context *unused, bool armed)
{
    (void)unused, (void)armed;
}

static void acknowledge(struct context *unused)
{
    (void)unused;
}

static int delegate(void **state)
{
    static const struct context_operations operations = {NULL, drain, arm, acknowledge};

    (void)state;
    context_close(&context);
    context = (struct context){.operations = &operations};
    context_start(&context);
    context_delegate(&context);
    return 0;
}

static bool is_watched(void)
{
    return context.doorbell.events;
}

/* Returns how many of them woke the service thread. */
static unsigned deliver_messages(void (*meanwhile)(struct context *context))
{
    unsigned wakes = 0;

    for (int i = 0; i < 100; i++) {
        meanwhile(&context);
        wakes += is_watched();
        if (is_watched())
            context.doorbell.on_ready(&context.doorbell);
    }
    return wakes;
}

static void poll_and_sleep_again(struct context *self)
{
    context_undelegate(self);
    context_note_waiter(self);
    context_delegate(self);
}

TEST(a_thread_that_waits_spares_the_service_thread_until_it_stops)
{
    assert_in_range(deliver_messages(context_note_waiter), 1, 10);
    run_tasks();
    assert_false(is_watched());

    drains = 0;
    run_tasks();
    assert_true(is_watched());
    assert_int_equal(drains, 1);
    assert_int_equal(run_tasks(), 0);
}

TEST(a_reader_that_sleeps_for_each_message_is_always_watched_for)
{
    assert_int_equal(deliver_messages(poll_and_sleep_again), 100);
}

TEST(a_poll_by_a_thread_that_relies_on_the_service_thread_changes_nothing)
{
    assert_int_equal(deliver_messages(context_drain), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_thread_that_waits_spares_the_service_thread_until_it_stops,
                               delegate),
        cmocka_unit_test_setup(a_reader_that_sleeps_for_each_message_is_always_watched_for,
                               delegate),
        cmocka_unit_test_setup(a_poll_by_a_thread_that_relies_on_the_service_thread_changes_nothing,
                               delegate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
