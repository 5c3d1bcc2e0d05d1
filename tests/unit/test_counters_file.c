#include <sys/resource.h>
#include <unistd.h>

#include "config/settings.h"
#include "runtime/counters_file.h"
#include "runtime/thread.h"
#include "stats/reason.h"
#include "unit.h"
#include "util/clock.h"

static _Atomic enum { DISK_FAST, DISK_SLOW, DISK_STUCK } disk;

/* The file asks for this limit each time that it grows. */
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    if (resource == RLIMIT_FSIZE && disk == DISK_SLOW)
        for (disk = DISK_STUCK; disk == DISK_STUCK;)
            thread_nap(MILLISECONDS);
    return prlimit(0, resource, NULL, limit);
}

static void *open_records(void *unused)
{
    while (disk != DISK_FAST)
        counters_open_record();
    return unused;
}

TEST(a_record_can_be_closed_while_the_file_grows)
{
    pthread_t opener;

    settings.stats = true;

    struct connection_record *record = counters_open_record();
    record->reason = REASON_SHORT;
    disk = DISK_SLOW;
    assert_int_equal(pthread_create(&opener, NULL, open_records, NULL), 0);
    alarm(20);
    while (disk != DISK_STUCK)
        thread_nap(MILLISECONDS);
    counters_close_record(record);
    assert_int_equal(counters_header()->closed_by_reason[REASON_SHORT], 1);
    disk = DISK_FAST;
    pthread_join(opener, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_can_be_closed_while_the_file_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
