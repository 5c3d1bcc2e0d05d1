#include "runtime/counters_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/log.h"
#include "runtime/own_fd.h"
#include "runtime/real.h"
#include "util/clock.h"

/* A free record holds the next free one where its counts were. */
union slot {
    struct connection_record record;
    union slot *next_free;
};

static PER_PROCESS struct {
    struct lock lock; /* guards these, and is held while the disk is busy */
    struct own_fd file;
    bool tried;
    uint64_t size;
    union slot *unused;
    union slot *unused_end;

    struct lock closed_lock; /* guards `free` and the totals; the service thread takes only this */
    union slot *free;
} counters;

static long create_file(uint64_t started)
{
    char path[PATH_MAX + 64];

    if (settings.stats_dir[0]) {
        snprintf(path, sizeof path, "%s/shunt-%d-%" PRIu64 COUNTERS_FILE_SUFFIX, settings.stats_dir,
                 getpid(), started);
        long fd = sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                      S_IRUSR | S_IWUSR);
        if (fd >= 0)
            return fd;
        log_warn("cannot keep counters in %s: %s", settings.stats_dir, strerrordesc_np((int)-fd));
    }
    return sys(SYS_memfd_create, COUNTERS_MEMFD_NAME, MFD_CLOEXEC);
}

/* Reserves the blocks first, so that a full disk is an error here and not SIGBUS later. */
static void *extend_file(size_t size)
{
    int fd = own_fd(&counters.file);

    if (fd < 0 || !sys_file_size_allowed(counters.size + size))
        return NULL;

    long result = sys(SYS_fallocate, fd, 0, counters.size, size);
    if (result == -EOPNOTSUPP)
        result = sys(SYS_ftruncate, fd, counters.size + size);

    void *memory = result == 0 ? sys_map(size, MAP_SHARED, fd, counters.size) : NULL;
    if (memory)
        counters.size += size;
    return memory;
}

static void add_slots(void *memory, size_t size)
{
    counters.unused = memory;
    counters.unused_end = counters.unused + size / sizeof(union slot);
}

static void publish(void)
{
    size_t size = max_u64(2 * (size_t)COUNTERS_HEADER_SIZE, (size_t)getpagesize());
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t started = to_duration((uint64_t)now.tv_sec, (uint64_t)now.tv_nsec);
    if (own_adopt(&counters.file, create_file(started)) < 0)
        return;

    struct counters_header *header = extend_file(size);
    if (!header) {
        own_close(&counters.file);
        return;
    }
    *header = *counters_header();
    header->version = COUNTERS_VERSION;
    header->header_size = COUNTERS_HEADER_SIZE;
    header->record_size = sizeof(struct connection_record);
    header->slots = (uint32_t)((size - COUNTERS_HEADER_SIZE) / sizeof(union slot));
    header->pid = (uint32_t)getpid();
    header->uid = geteuid();
    header->started = started;
    snprintf(header->program, sizeof header->program, "%s", program_invocation_short_name);
    memcpy(header->magic, COUNTERS_MAGIC, sizeof header->magic);
    add_slots((char *)header + COUNTERS_HEADER_SIZE, size - COUNTERS_HEADER_SIZE);
    counters_move(header);
}

static void grow(void)
{
    size_t size = max_u64(64 * KIB, counters.size / (128 * KIB) * 64 * KIB);
    void *memory = extend_file(size);

    if (memory)
        counters_header()->slots += (uint32_t)(size / sizeof(union slot));
    else
        memory = sys_map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* counted once closed */
    if (memory)
        add_slots(memory, size);
}

struct connection_record *counters_open_record(void)
{
    lock_take(&counters.lock);
    if (!counters.tried && settings.stats)
        publish();
    counters.tried = true;

    lock_take(&counters.closed_lock);
    union slot *slot = counters.free;
    if (slot)
        counters.free = slot->next_free;
    lock_release(&counters.closed_lock);
    if (!slot) {
        if (counters.unused == counters.unused_end)
            grow();
        if (counters.unused != counters.unused_end)
            slot = counters.unused++;
    }
    lock_release(&counters.lock);
    if (!slot)
        return NULL;
    slot->record = (struct connection_record){.open = 1};
    return &slot->record;
}

void counters_close_record(struct connection_record *record)
{
    union slot *slot = CONTAINER_OF(record, union slot, record);

    lock_take(&counters.closed_lock);
    struct counters_header *header = counters_header();
    record->open = 0;
    for (unsigned path = 0; path < COUNTERS_PATHS; path++) {
        header->closed_bytes.sent[path] += record->bytes.sent[path];
        header->closed_bytes.received[path] += record->bytes.received[path];
    }
    header->closed_by_reason[record->reason]++;
    slot->next_free = counters.free;
    counters.free = slot;
    lock_release(&counters.closed_lock);
}
