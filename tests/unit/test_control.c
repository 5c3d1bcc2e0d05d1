#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "peer/control.h"
#include "unit.h"

TEST(a_frame_is_queued_even_if_its_descriptor_cannot_be)
{
    struct control_channel channel = {0};
    struct rlimit usual;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    own_adopt(&channel.socket, ends[0]);
    assert_int_equal(control_start(&channel), REASON_NONE);
    while (!channel.queued)
        control_send(&channel, &(struct frame){.type = FRAME_SEEK}, -1);

    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    control_send(&channel, &(struct frame){.type = FRAME_LINK}, STDERR_FILENO);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(channel.queued, 2);
    assert_false(channel.shut);
    control_close(&channel);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_queued_even_if_its_descriptor_cannot_be),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
