#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/containers.h"
#include "manual_service.h"
#include "transport/shm/shm.h"
#include "unit.h"

/* One end of a route whose links never finish connecting. */
struct side {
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
    CONTAINER_OF(control, struct side, control)->sent = *frame;
}

static void ignore_change(struct control *control, struct link *link)
{
    (void)control, (void)link;
}

static void open_side(struct side *side, bool dialled)
{
    static const struct link_operations links = {
        .size = sizeof(struct link), .open = do_nothing, .stop = do_nothing, .close = do_nothing};
    static const struct transport transport = {.route_size = sizeof(struct route), .link = &links};

    *side = (struct side){.control = {keep_frame, ignore_change, .dialled = dialled}};
    assert_int_equal(route_open(&transport, &side->control, &side->route), REASON_NONE);
}

static struct link *choose(const struct side *side, unsigned contexts)
{
    struct link *link = NULL;

    assert_int_equal(route_choose_link(side->route, contexts, &link), REASON_NONE);
    link_open(link);
    return link;
}

TEST(a_link_that_is_refused_is_not_named_again)
{
    struct side connector;
    struct side acceptor;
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
    struct side side;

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
    struct side acceptor;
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

static uint64_t map_all_that_a_peer_offers(void)
{
    struct side side = {.control.send = keep_frame};
    struct own_fd file = {0};
    void *memory = NULL;
    uint64_t places = 0;

    assert_int_equal(route_open(&shm_transport, &side.control, &side.route), REASON_NONE);
    own_adopt(&file, memfd_create("vast", MFD_ALLOW_SEALING));
    assert_int_equal(ftruncate(own_fd(&file), (off_t)(SLAB_MAX * PEERS_PLACES_MAX * 2)), 0);
    fcntl(own_fd(&file), F_ADD_SEALS, F_SEAL_SHRINK);
    assert_true(route_take_frame(side.route, &(struct frame){.type = FRAME_MEMORY}, &file));
    while (!shm_reach((struct shm_route *)side.route, places * SLAB_MAX, CHUNK_SIZE, &memory))
        places++;
    route_close(side.route);
    return places;
}

TEST(a_peer_cannot_use_up_the_mappings_of_the_process)
{
    assert_int_equal(map_all_that_a_peer_offers(), PEERS_PLACES_MAX);
    assert_int_equal(map_all_that_a_peer_offers(), PEERS_PLACES_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_that_is_refused_is_not_named_again),
        cmocka_unit_test(users_that_come_and_go_give_a_link_no_more_time_to_connect),
        cmocka_unit_test(a_peer_cannot_pile_up_failed_links),
        cmocka_unit_test(a_peer_cannot_use_up_the_mappings_of_the_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
