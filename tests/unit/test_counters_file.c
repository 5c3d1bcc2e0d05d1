#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/settings.h"
#include "runtime/counters_file.h"
#include "runtime/thread.h"
#include "shunt.h"
#include "stats/snapshot.h"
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

enum { SENT = 1000, CONNECTIONS = 3 };

/* The first makes a pair, the second is added to it, and the third takes the second's slot. */
static void make_connections(const char *folder)
{
    settings.stats = true;
    snprintf(settings.stats_dir, sizeof settings.stats_dir, "%s", folder);
    counters_prepare();
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(1);
    raise(SIGSTOP);
    for (int i = 0; i < CONNECTIONS; i++) {
        struct connection_record *record = counters_open_record();

        record->reason = REASON_SHORT;
        atomic_signal_fence(memory_order_release);
        record->bytes.sent[SHUNT_PATH_TCP] = SENT;
        counters_close_record(record);
    }
    _exit(0);
}

static int open_and_remove_only_file(const char *folder)
{
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/*", folder);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);

    int fd = open(found.gl_pathv[0], O_RDONLY);
    unlink(found.gl_pathv[0]);
    rmdir(folder);
    globfree(&found);
    return fd;
}

/* What the file would say if its process ended now. The header and the pairs must agree on it. */
static struct size_count final_count(int fd)
{
    static char bytes[64 * KIB];
    struct snapshot snapshot;
    const struct counters_header *header = &snapshot.header;
    struct size_count in_pairs = {0};

    assert_int_equal(snapshot_parse(&snapshot, bytes, (size_t)pread(fd, bytes, sizeof bytes, 0)),
                     SNAPSHOT_OK);
    snapshot_close_all(&snapshot);
    for (size_t i = 0; i < snapshot.pair_count; i++) {
        in_pairs.connections += snapshot.pairs[i].connections;
        in_pairs.bytes += tcp_bytes_of(&snapshot.pairs[i].bytes);
    }
    assert_int_equal(tcp_bytes_of(&header->closed_bytes), in_pairs.bytes);
    assert_int_equal(header->closed_by_reason[REASON_NONE] +
                         header->closed_by_reason[REASON_SHORT] +
                         header->closed_by_reason[REASON_UPGRADING],
                     in_pairs.connections);
    assert_int_equal(header->closed_tcp_bytes[REASON_SHORT], in_pairs.bytes);
    assert_memory_equal(&header->closed_by_size[0], &in_pairs, sizeof in_pairs);
    snapshot_free(&snapshot);
    return in_pairs;
}

/* One thread's exit stops the service thread wherever it is, and so does a fatal signal. */
TEST(the_counters_are_true_whichever_instruction_is_the_last)
{
    char folder[] = "/tmp/shunt-counters-XXXXXX";
    struct size_count last = {0};
    int status = 0;

    assert_non_null(mkdtemp(folder));

    pid_t child = fork();
    if (child == 0)
        make_connections(folder);
    waitpid(child, &status, 0);
    assert_true(WIFSTOPPED(status));
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);

    int fd = open_and_remove_only_file(folder);
    while (WIFSTOPPED(status)) {
        struct size_count now = final_count(fd);

        assert_in_range(now.connections, last.connections, last.connections + 1);
        assert_true(now.bytes == last.bytes || now.bytes == last.bytes + SENT);
        last = now;
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
        waitpid(child, &status, 0);
    }
    assert_int_equal(last.connections, CONNECTIONS);
    assert_int_equal(last.bytes, CONNECTIONS * SENT);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_counters_are_true_whichever_instruction_is_the_last),
        cmocka_unit_test(a_record_can_be_closed_while_the_file_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
