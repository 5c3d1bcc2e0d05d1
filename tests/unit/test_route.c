#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "manual_service.h"
#include "memory/containers.h"
#include "memory/placement.h"
#include "transport/shm/shm.h"
#include "transport/verbs/choice.h"
#include "unit.h"

/* One end of a route whose links never finish connecting. */
struct party {
    struct control control;
    struct route *route;
    struct frame sent;
};

static void do_nothing(struct link *link)
{
    (void)link;
}

static void keep_frame(struct control *control, const struct frame *frame, int fd)
{
    (void)fd;
    CONTAINER_OF(control, struct party, control)->sent = *frame;
}

static void ignore_change(struct control *control, struct link *link)
{
    (void)control, (void)link;
}

static void open_side(struct party *side, bool dialled)
{
    static const struct link_operations links = {
        .size = sizeof(struct link), .open = do_nothing, .stop = do_nothing, .close = do_nothing};
    static const struct transport transport = {.route_size = sizeof(struct route), .link = &links};

    *side = (struct party){
        .control = {.send = keep_frame, .link_changed = ignore_change, .dialled = dialled}};
    assert_int_equal(route_open(&transport, &side->control, &side->route), REASON_NONE);
}

static struct link *choose(const struct party *side, unsigned contexts)
{
    struct link *link = NULL;

    assert_int_equal(route_choose_link(side->route, contexts, &link), REASON_NONE);
    link_open(link, contexts, NODE_ANY);
    return link;
}

TEST(a_link_that_is_refused_is_not_named_again)
{
    struct party connector;
    struct party acceptor;
    struct link *granted = NULL;

    open_side(&connector, true);
    open_side(&acceptor, false);

    /* The acceptor hears of the second link first, as when the first connection has closed. */
    uint64_t first = choose(&connector, 0)->id;
    uint64_t second = choose(&connector, 1)->id;
    assert_int_equal(route_grant_link(acceptor.route, second, &granted), REASON_NONE);
    assert_int_equal(route_grant_link(acceptor.route, first, &granted), REASON_LINK_FAILED);
    route_take_frame(connector.route, &acceptor.sent, NULL);

    uint64_t third = choose(&connector, 0)->id;
    assert_int_equal(route_grant_link(acceptor.route, third, &granted), REASON_NONE);
    route_close(connector.route);
    route_close(acceptor.route);
}

TEST(users_that_come_and_go_give_a_link_no_more_time_to_connect)
{
    struct party side;

    open_side(&side, true);

    struct link *link = choose(&side, 0);
    link->deadline = 0;
    link_leave(link);
    run_tasks();
    assert_int_equal(side.sent.type, FRAME_LINK_FAILED);
    route_close(side.route);
}

TEST(a_peer_cannot_pile_up_failed_links)
{
    struct party acceptor;
    struct link *link = NULL;
    uint64_t granted = 0;

    open_side(&acceptor, false);
    while (granted < 1000 &&
           route_grant_link(acceptor.route, 2 * granted + 1, &link) == REASON_NONE) {
        link_fail(link, REASON_LINK_FAILED);
        granted++;
    }
    assert_int_equal(granted, LINKS_KEPT_MAX);
    route_close(acceptor.route);
}

static unsigned links_closed;

static void stop_slowly(struct link *link)
{
    link->stopping = true;
}

static void count_close(struct link *link)
{
    (void)link;
    links_closed++;
}

TEST(a_link_keeps_its_memory_until_it_has_stopped_even_if_its_route_closes)
{
    static const struct link_operations slow = {
        .size = sizeof(struct link), .stop = stop_slowly, .close = count_close};
    struct party side;

    open_side(&side, true);

    struct link *link = choose(&side, 0);
    link->operations = &slow;
    link_leave(link);
    route_fail(side.route, REASON_PEER_DIED);
    run_tasks();
    route_close(side.route);
    assert_int_equal(links_closed, 0);
    link_stopped(link);
    assert_int_equal(links_closed, 1);
}

static uint64_t map_all_that_a_peer_offers(void)
{
    struct party side = {.control.send = keep_frame};
    struct own_fd file = {0};
    void *memory = NULL;
    uint64_t segments = 0;

    assert_int_equal(route_open(&shm_transport, &side.control, &side.route), REASON_NONE);
    own_adopt(&file, memfd_create("vast", MFD_ALLOW_SEALING));
    assert_int_equal(ftruncate(own_fd(&file), (off_t)(SLAB_MAX * PEER_SEGMENTS_MAX * 2)), 0);
    fcntl(own_fd(&file), F_ADD_SEALS, F_SEAL_SHRINK);
    assert_true(route_take_frame(side.route, &(struct frame){.type = FRAME_MEMORY}, &file));
    while (!shm_map_peer((struct shm_route *)side.route, segments * SLAB_MAX, CHUNK_SIZE, &memory))
        segments++;
    route_close(side.route);
    return segments;
}

TEST(a_peer_cannot_use_up_the_mappings_of_the_process)
{
    assert_int_equal(map_all_that_a_peer_offers(), PEER_SEGMENTS_MAX);
    assert_int_equal(map_all_that_a_peer_offers(), PEER_SEGMENTS_MAX);
}

static bool takes_step(const struct link *link, unsigned step, enum ibv_mtu mtu)
{
    struct frame frame = {.type = FRAME_LINK, .id = link->id};

    frame.verbs.step = (uint8_t)step;
    frame.verbs.address.mtu = (uint8_t)mtu;
    return route_take_frame(link->route, &frame, NULL);
}

TEST(a_verbs_link_takes_only_the_next_step_and_only_so_many_offers)
{
    struct party side = {
        .control = {.send = keep_frame, .link_changed = ignore_change, .dialled = true}};
    unsigned offers = 0;

    assert_int_equal(route_open(&verbs_transport, &side.control, &side.route), REASON_NONE);

    const struct link *link = choose(&side, 0);
    for (unsigned step = VERBS_CHOICE; step <= UINT8_MAX; step++)
        assert_false(takes_step(link, step, IBV_MTU_1024));
    assert_false(takes_step(link, VERBS_CANDIDATE, IBV_MTU_4096 + 1));
    while (offers < 1000 && takes_step(link, VERBS_CANDIDATE, IBV_MTU_1024))
        offers++;
    assert_int_equal(offers, CANDIDATES_MAX);
    route_close(side.route);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_that_is_refused_is_not_named_again),
        cmocka_unit_test(users_that_come_and_go_give_a_link_no_more_time_to_connect),
        cmocka_unit_test(a_peer_cannot_pile_up_failed_links),
        cmocka_unit_test(a_link_keeps_its_memory_until_it_has_stopped_even_if_its_route_closes),
        cmocka_unit_test(a_peer_cannot_use_up_the_mappings_of_the_process),
        cmocka_unit_test(a_verbs_link_takes_only_the_next_step_and_only_so_many_offers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
