#include "runtime/counters_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uthash.h>

#include "config/identity.h"
#include "runtime/counters_place.h"
#include "runtime/meter.h"
#include "runtime/real.h"
#include "runtime/reporter.h"
#include "stats/record.h"
#include "util/clock.h"

/* Past PAIRS_MAX, further connections are summed without their addresses. */
enum { PAIR_PLACES = 4096, PAIRS_MAX = PAIR_PLACES * 3 / 4 };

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
    uint32_t unused_number; /* of `unused` in the file, or NO_SLOT */

    struct lock closed_lock; /* guards these and the totals; the service thread takes only this */
    union slot *free;
    struct connection_record **pairs; /* a hash table, if the counters outlive the process */
    unsigned pair_count;
} counters;

static void add_slots(void *memory, size_t size, uint32_t first_number)
{
    counters.unused_number = first_number;
    counters.unused = memory;
    counters.unused_end = counters.unused + size / sizeof(union slot);
}

static void identify(struct counters_header *header)
{
    header->pid = (uint32_t)getpid();
    header->uid = geteuid();
    header->flags = COUNTERS_LOCKED | (settings.estimate ? COUNTERS_ESTIMATE : 0);
    if (settings.stats_dir[0] && strcmp(settings.stats_dir, settings.stats_copy) == 0)
        header->flags |= COUNTERS_DESCENDANT;
    snprintf(header->release, sizeof header->release, SHUNT_VERSION);
    snprintf(header->program, sizeof header->program, "%s", program_invocation_short_name);
    snprintf(header->role, sizeof header->role, "%s",
             settings.role[0] ? settings.role : identity_of_program.main_class);
    snprintf(header->application, sizeof header->application, "%s",
             identity_of_program.application);
}

/* Only counters that outlive their process need to say where it ran, and with whom. */
static void prepare_to_outlive(struct counters_header *header)
{
    int saved_errno = errno;

    gethostname(header->host, sizeof header->host - 1);
    errno = saved_errno;
    counters.pairs = sys_map(PAIR_PLACES * sizeof(void *), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void publish(void)
{
    size_t size = max_u64(2 * (size_t)COUNTERS_HEADER_SIZE, (size_t)getpagesize());
    uint64_t started = meter_wall_time();
    struct counters_header *header = counters_place_open(&counters.file, size, started);
    if (!header)
        return;
    counters.size = size;
    *header = *counters_header();
    header->version = COUNTERS_VERSION;
    header->header_size = COUNTERS_HEADER_SIZE;
    header->record_size = sizeof(struct connection_record);
    header->slots = (uint32_t)((size - COUNTERS_HEADER_SIZE) / sizeof(union slot));
    header->started = started;
    identify(header);
    if (settings.stats_dir[0] || settings.stats_copy[0] || reporter_uses_log())
        prepare_to_outlive(header);
    memcpy(header->magic, COUNTERS_MAGIC, sizeof header->magic);
    add_slots((char *)header + COUNTERS_HEADER_SIZE, size - COUNTERS_HEADER_SIZE, 0);
    counters_move(header);
    meter_note_process(0);
}

static void grow(void)
{
    size_t size = max_u64(64 * KIB, counters.size / (128 * KIB) * 64 * KIB);
    void *memory = counters_place_extend(&counters.file, counters.size, size);
    uint32_t first_number = memory ? counters_header()->slots : NO_SLOT;

    if (memory) {
        counters.size += size;
        counters_header()->slots += (uint32_t)(size / sizeof(union slot));
    } else {
        memory = sys_map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* counted once closed */
    }
    if (memory)
        add_slots(memory, size, first_number);
}

static union slot *take_unused(void)
{
    if (counters.unused == counters.unused_end)
        grow();
    if (counters.unused == counters.unused_end)
        return NULL;
    counters.unused->record.slot = counters.unused_number;
    counters.unused_number += counters.unused_number != NO_SLOT;
    return counters.unused++;
}

static void prepare(void)
{
    if (!counters.tried && settings.stats)
        publish();
    counters.tried = true;
    reporter_start(&counters.file);
}

void counters_prepare(void)
{
    lock_take(&counters.lock);
    prepare();
    lock_release(&counters.lock);
}

int counters_file_number(void)
{
    return own_fd(&counters.file);
}

struct connection_record *counters_open_record(void)
{
    lock_take(&counters.lock);
    prepare();

    lock_take(&counters.closed_lock);
    union slot *slot = counters.free;
    if (slot)
        counters.free = slot->next_free;
    lock_release(&counters.closed_lock);
    if (!slot)
        slot = take_unused();
    lock_release(&counters.lock);
    if (!slot)
        return NULL;
    slot->record = (struct connection_record){.slot = slot->record.slot};
    /* Until it is wiped, it holds the counts of a connection that has closed. */
    __atomic_store_n(&slot->record.open, 1, __ATOMIC_RELEASE);
    return &slot->record;
}

/* Where the table has that pair, or room for it. */
static struct connection_record **place_of(struct connection_record *pair)
{
    unsigned hash = 0;

    HASH_FNV(&pair->tuple, sizeof pair->tuple, hash);

    unsigned place = hash % PAIR_PLACES;
    while (counters.pairs[place] && pair_compare(counters.pairs[place], pair) != 0)
        place = (place + 1) % PAIR_PLACES;
    return &counters.pairs[place];
}

/* The same, or NULL if no pairs are kept. It may take the pair's addresses away. */
static struct connection_record **place_to_keep(struct connection_record *pair)
{
    if (!counters.pairs)
        return NULL;
    if (!*place_of(pair) && counters.pair_count >= PAIRS_MAX)
        pair->tuple = (struct tuple){0};
    return place_of(pair);
}

void counters_close_record(struct connection_record *record)
{
    union slot *slot = CONTAINER_OF(record, union slot, record);
    struct connection_record pair = record_as_pair(record);

    lock_take(&counters.closed_lock);

    struct counters_header *header = counters_header();
    struct connection_record **place = place_to_keep(&pair);
    struct connection_record *sum = place ? *place : NULL;
    closing_begin(header, record, sum);
    record->open = 0;
    header_add_pair(header, &pair);
    header_add_size(header, &pair);
    if (sum)
        pair_add(sum, &pair);
    /* The first of a pair gives its own slot, so that closing never waits for the file to grow. */
    if (place && !sum) {
        pair.slot = record->slot;
        *record = pair;
        *place = record;
        counters.pair_count++;
    } else {
        slot->next_free = counters.free;
        counters.free = slot;
    }
    closing_end(header);
    lock_release(&counters.closed_lock);
    meter_note_process(REPORT_PERIOD); /* in case it is killed, with no reporter */
}
