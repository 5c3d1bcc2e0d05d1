#include <unistd.h>

#include "config/settings.h"
#include "peer/search.h"
#include "unit.h"

static void ignore_report(struct discovery *discovery, enum reason reason)
{
    (void)discovery, (void)reason;
}

static struct endpoint name_of(int fd)
{
    union socket_address address;
    struct endpoint endpoint;

    assert_int_equal(getsockname(fd, &address.any, &(socklen_t){sizeof address}), 0);
    assert_true(endpoint_from_sockaddr(&endpoint, &address.any));
    return endpoint;
}

/* Searches as the accepting end of a new connection. */
static void start_search(struct discovery *discovery)
{
    static const struct discovery_client client = {.report = ignore_report};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int caller = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    address.sin_port = name_of(listener).port;
    assert_int_equal(connect(caller, (struct sockaddr *)&address, sizeof address), 0);
    *discovery = (struct discovery){&client, .tuple = {name_of(listener), name_of(caller)}};
    discovery_start(discovery);
}

TEST(only_callers_that_prove_nothing_use_up_what_a_search_admits)
{
    struct discovery discoveries[3];
    struct peer peer = {.identity = 1, .user = geteuid()};

    settings_load((char *[]){NULL});
    for (int i = 0; i < 3; i++)
        start_search(&discoveries[i]);
    for (int i = 2; i > 0; i--) {
        assert_true(searches_admit(NULL, peer.user));
        searches_meet(&peer);
        discovery_stop(&discoveries[i], REASON_ENDED);
    }
    assert_true(searches_admit(NULL, peer.user));
    assert_true(searches_admit(NULL, peer.user));
    assert_false(searches_admit(NULL, peer.user));
    discovery_stop(&discoveries[0], REASON_ENDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_callers_that_prove_nothing_use_up_what_a_search_admits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
