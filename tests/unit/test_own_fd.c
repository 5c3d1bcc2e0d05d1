#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "runtime/own_fd.h"
#include "runtime/unix_socket.h"
#include "unit.h"

static bool is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

TEST(an_adopted_descriptor_leaves_the_low_number_free)
{
    struct own_fd own = {0};
    int low = eventfd(0, 0);

    assert_int_equal(own_adopt(&own, low), 0);
    assert_false(is_open(low));
    assert_true(own_fd(&own) > 100);
    assert_int_equal(fcntl(own_fd(&own), F_GETFD), FD_CLOEXEC);
    own_close(&own);
    assert_int_equal(own_fd(&own), -1);
}

TEST(adopting_a_librarys_descriptor_updates_its_copy)
{
    struct own_fd own = {0};
    int before = eventfd(5, 0);
    int copy = before;
    eventfd_t value = 0;

    own_adopt_foreign(&own, &copy);
    assert_int_equal(copy, own_fd(&own));
    assert_false(is_open(before));
    assert_int_equal(eventfd_read(copy, &value), 0);
    assert_int_equal(value, 5);
    own_close(&own);
}

TEST(closing_a_range_spares_it)
{
    struct own_fd own = {0};

    own_adopt(&own, eventfd(0, 0));
    int below = dup2(STDERR_FILENO, own_fd(&own) - 1);
    int above = dup2(STDERR_FILENO, own_fd(&own) + 1);
    assert_int_equal(own_close_around((unsigned)below, ~0U), 0);
    assert_true(is_open(own_fd(&own)));
    assert_false(is_open(below) || is_open(above));
    own_close(&own);
}

TEST(muting_needs_no_spare_descriptor)
{
    struct own_fd own = {0};
    struct rlimit usual;

    assert_int_equal(own_prepare_to_mute(), 0);
    own_adopt(&own, eventfd(1, 0));
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)own_fd(&own) + 1, usual.rlim_max});

    int first_filler = dup(STDERR_FILENO);
    while (dup(STDERR_FILENO) >= 0)
        continue;
    own_mute(&own);
    own_close_around((unsigned)first_filler, ~0U);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_true(is_open(own_fd(&own)));
    assert_int_equal(poll(&(struct pollfd){own_fd(&own), POLLIN, 0}, 1, 0), 0);
    own_close(&own);
}

static bool listener_may_block(bool has_caller)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int caller = socket(AF_UNIX, SOCK_STREAM, 0);

    assert_int_equal(bind(listener, (struct sockaddr *)&name, sizeof name.sun_family), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&name, &size), 0);
    assert_int_equal(listen(listener, 1), 0);
    if (has_caller)
        assert_int_equal(connect(caller, (struct sockaddr *)&name, size), 0);

    bool may_block = unix_may_block(listener);
    close(caller);
    close(listener);
    return may_block;
}

TEST(only_a_listener_with_callers_needs_a_thread_to_close_it)
{
    assert_false(listener_may_block(false));
    assert_true(listener_may_block(true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_adopted_descriptor_leaves_the_low_number_free),
        cmocka_unit_test(adopting_a_librarys_descriptor_updates_its_copy),
        cmocka_unit_test(closing_a_range_spares_it),
        cmocka_unit_test(muting_needs_no_spare_descriptor),
        cmocka_unit_test(only_a_listener_with_callers_needs_a_thread_to_close_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
