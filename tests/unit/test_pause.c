/* How long a connection stays on TCP after a hand-back. The state machine reads no clock. */
#include "unit.h"

#include "connection/step.h"
#include "util/clock.h"

static void step(struct connection *c, const struct event *event)
{
    struct view view = {.now = SECONDS, .is_timer = true, .phase = TCP_PHASE_OPEN};
    struct actions actions = {0};

    connection_step(c, event, &view, &actions);
}

/* The other end asks for it, and has nothing to replay. */
static uint64_t pause_after_hand_back(struct connection *c, enum reason reason)
{
    struct frame frame = {
        .type = FRAME_HAND_BACK, .reason = reason, .hand_back.directions = BOTH_DIRECTIONS};

    c->discovery.state = DISCOVERY_PAIRED;
    c->discovery.history = UPGRADED_ON_LAST_LANE;
    c->discovery.next_calls = 1;
    c->hand_back = (__typeof__(c->hand_back)){0};
    step(c, &(struct event){.type = EVENT_FRAME, .frame = &frame});
    assert_int_equal(c->discovery.state, DISCOVERY_IDLE);
    assert_true(c->discovery.retry_at > SECONDS);
    return c->discovery.retry_at - SECONDS;
}

TEST(trouble_that_comes_again_makes_it_longer)
{
    struct connection c = {0};

    assert_int_equal(pause_after_hand_back(&c, REASON_LINK_FAILED), SECONDS);
    assert_int_equal(pause_after_hand_back(&c, REASON_LINK_FAILED), 2 * SECONDS);
}

TEST(a_reader_that_is_often_busy_never_waits_long)
{
    struct connection c = {0};

    for (int i = 0; i < 5; i++)
        assert_true(pause_after_hand_back(&c, REASON_UNREAD) < 100 * MILLISECONDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trouble_that_comes_again_makes_it_longer),
        cmocka_unit_test(a_reader_that_is_often_busy_never_waits_long),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
