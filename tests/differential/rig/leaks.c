#include "rig/leaks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rig/run.h"
#include "rig/trace.h"
#include "stats/counters_format.h"

enum { WATCHED_MAX = 512, SHUNT_DESCRIPTORS_FROM = 1024 };

static struct {
    _Atomic unsigned count;
    ino_t inodes[WATCHED_MAX];
} * watched;

struct census {
    int all;
    int programs; /* those below the range that Shunt keeps to */
    int watched_sockets;
    int counters_fd;
};

struct holdings {
    uint64_t pool_bytes;
    uint64_t window_bytes;
    unsigned connections;
};

void leaks_prepare(void)
{
    watched = shared_memory(sizeof *watched);
}

void leaks_watch(int fd)
{
    struct stat status;
    unsigned slot = watched->count++;

    REQUIRE(slot < WATCHED_MAX);
    MUST(fstat(fd, &status));
    watched->inodes[slot] = status.st_ino;
}

static bool is_watched_socket(const char *target)
{
    static const char prefix[] = "socket:[";

    if (strncmp(target, prefix, strlen(prefix)) != 0)
        return false;
    ino_t inode = strtoull(target + strlen(prefix), NULL, 10);
    for (unsigned i = 0; i < watched->count; i++)
        if (watched->inodes[i] == inode)
            return true;
    return false;
}

int descriptor_limit(void)
{
    struct rlimit limit;

    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    return (int)limit.rlim_cur;
}

static struct census take_census(void)
{
    struct census census = {.counters_fd = -1};
    long boundary = MIN(descriptor_limit() / 4 * 3, SHUNT_DESCRIPTORS_FROM);
    DIR *folder = opendir("/proc/self/fd");

    REQUIRE(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[128] = "";
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            fd == dirfd(folder))
            continue;
        census.all++;
        census.programs += fd < boundary;
        census.watched_sockets += is_watched_socket(target);
        if (strstr(target, COUNTERS_MEMFD_NAME))
            census.counters_fd = fd;
    }
    closedir(folder);
    return census;
}

int count_descriptors(void)
{
    return take_census().all;
}

static struct holdings read_holdings(void)
{
    struct counters_header header;
    struct holdings holdings = {0};
    char path[32];

    if (expected_path() == SHUNT_PATH_TCP)
        return holdings;
    int counters_fd = take_census().counters_fd;
    REQUIRE(counters_fd >= 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", counters_fd);
    int fd = MUST(open(path, O_RDONLY));
    REQUIRE(pread(fd, &header, sizeof header, 0) == sizeof header);
    REQUIRE(memcmp(header.magic, COUNTERS_MAGIC, sizeof header.magic) == 0);
    holdings.pool_bytes = header.pool_bytes;
    for (off_t slot = 0; slot < header.slots; slot++) {
        struct connection_record record;
        off_t offset = header.header_size + slot * header.record_size;

        REQUIRE(pread(fd, &record, sizeof record, offset) == sizeof record);
        holdings.connections += record.open;
        holdings.window_bytes += record.open ? record.window : 0;
    }
    close(fd);
    return holdings;
}

void check_for_leaks(struct end *end)
{
    if (delegated(end, check_for_leaks))
        return;
    AWAIT(take_census().watched_sockets == 0);
    AWAIT(read_holdings().window_bytes == 0);
    AWAIT(read_holdings().connections == 0);
    note("%s: the program has %d descriptors left", end->name, take_census().programs);
}

void await_empty_pool(struct end *end)
{
    if (delegated(end, await_empty_pool))
        return;
    AWAIT(read_holdings().pool_bytes == 0);
}
