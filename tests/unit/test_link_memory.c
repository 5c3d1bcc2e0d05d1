/* What a link's memory tells its callers while the worker thread registers it. */
#include <pthread.h>

#include "transport/verbs/link_memory.h"
#include "unit.h"

static struct segment segment = {.state = REASON_PENDING};
static atomic_bool has_ended;

static void *register_again_and_again(void *unused)
{
    for (int i = 0; i < 1000000; i++) {
        segment.state = REASON_NONE;
        segment.state = REASON_PENDING;
    }
    has_ended = true;
    return unused;
}

/* A caller that was told of success would give its peer a key that has not been made. */
static void awaited_memory_is_neither_ready_nor_refused_as_it_is_registered(void **state)
{
    static struct link_memory memory;
    pthread_t worker;
    unsigned wrong = 0;

    (void)state;
    assert_int_equal(pthread_create(&worker, NULL, register_again_and_again, NULL), 0);
    while (!has_ended)
        wrong += link_memory_await(&memory, &segment) != REASON_PENDING;
    assert_int_equal(pthread_join(worker, NULL), 0);
    assert_int_equal(wrong, 0);

    segment.state = REASON_NO_RESOURCES;
    assert_int_equal(link_memory_await(&memory, &segment), REASON_NO_RESOURCES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awaited_memory_is_neither_ready_nor_refused_as_it_is_registered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
