/* The pool, and the backlog that draws on it. */
#include <stdlib.h>

#include "config/settings.h"
#include "manual_service.h"
#include "memory/backlog.h"
#include "memory/budget.h"
#include "memory/placement.h"
#include "stats/counters.h"
#include "unit.h"

static struct pool pool;
static struct backlog backlog;
static uint64_t lockable; /* what the source will still give */

static enum reason create_slab(struct pool *from, struct slab *slab)
{
    (void)from;
    if (slab->size > lockable)
        return REASON_MEMLOCK;
    lockable -= slab->size;
    slab->memory = malloc(slab->size);
    return REASON_NONE;
}

static void destroy_slab(struct pool *from, struct slab *slab)
{
    (void)from;
    lockable += slab->size;
    free(slab->memory);
}

static uint64_t held(void)
{
    return counters_header()->pool_bytes;
}

static void let_time_pass(void)
{
    while (run_tasks())
        continue;
}

static int open_pool(void **state)
{
    static const struct slab_source source = {.create = create_slab, .destroy = destroy_slab};

    (void)state;
    settings.pool_max = lockable = 256 * MIB;
    pool_init(&pool, &source, NODE_ANY);
    return 0;
}

static int open_pinned_pool(void **state)
{
    static const struct slab_source source = {create_slab, destroy_slab, .pins = true};

    open_pool(state);
    pool.source = &source;
    return 0;
}

static int close_pool(void **state)
{
    (void)state;
    backlog_destroy(&backlog);
    memset(&backlog, 0, sizeof backlog);
    pool_destroy(&pool);
    return held() != 0;
}

static unsigned take_all(struct buffer *buffers, unsigned room, enum reason expected)
{
    unsigned count = 0;
    enum reason reason = REASON_NONE;

    while (count < room && !(reason = pool_get(&pool, CHUNK_SIZE, NODE_ANY, &buffers[count])))
        count++;
    assert_int_equal(reason, expected);
    return count;
}

TEST(buffers_do_not_overlap)
{
    struct buffer buffers[200];

    take_all(buffers, COUNT_OF(buffers), REASON_NONE);
    for (unsigned i = 0; i < COUNT_OF(buffers); i++)
        memset(buffers[i].data, (int)i, CHUNK_SIZE);
    for (unsigned i = 0; i < COUNT_OF(buffers); i++) {
        assert_int_equal((uint8_t)buffers[i].data[0], i);
        assert_int_equal((uint8_t)buffers[i].data[CHUNK_SIZE - 1], i);
    }
}

TEST(empty_slabs_go_but_for_the_first)
{
    struct buffer buffers[200];

    take_all(buffers, 1, REASON_NONE);
    uint64_t first = held();
    take_all(buffers + 1, COUNT_OF(buffers) - 1, REASON_NONE);
    assert_true(held() >= COUNT_OF(buffers) * CHUNK_SIZE);
    for (unsigned i = 0; i < COUNT_OF(buffers); i++)
        pool_put(&pool, &buffers[i]);
    let_time_pass();
    assert_int_equal(held(), first);
}

TEST(the_cap_is_used_in_full_and_never_passed)
{
    struct buffer buffers[100];

    settings.pool_max = 33 * CHUNK_SIZE;
    assert_int_equal(take_all(buffers, COUNT_OF(buffers), REASON_POOL_FULL), 33);
    pool_put(&pool, &buffers[7]);
    assert_int_equal(take_all(buffers, COUNT_OF(buffers), REASON_POOL_FULL), 1);
}

TEST(a_source_that_refuses_a_whole_slab_is_asked_for_less)
{
    struct buffer buffers[100];

    lockable = 3 * CHUNK_SIZE;
    assert_int_equal(take_all(buffers, COUNT_OF(buffers), REASON_MEMLOCK), 3);
}

static char byte_at(uint64_t offset)
{
    return (char)(offset % 251);
}

/* As a send does. Returns how many bytes the backlog took. */
static uint64_t put(struct backlog *to, uint64_t credited, uint64_t size)
{
    uint64_t done = 0;

    while (done < size) {
        uint64_t end = to->end;

        if (end == to->room && !backlog_extend(to, credited, size - done))
            break;

        size_t length = min_u64(chunk_run(end, to->room), size - done);
        char *place = backlog_at(to, end);
        for (size_t i = 0; i < length; i++)
            place[i] = byte_at(end + i);
        to->end += length;
        done += length;
    }
    return done;
}

static void fill(struct backlog *to, uint64_t credited)
{
    put(to, credited, 2 * WINDOW_MAX);
}

/* As a hand-back does. */
static void assert_replays(const struct backlog *to, uint64_t from)
{
    for (; from < to->end; from++)
        if (*backlog_at(to, from) != byte_at(from))
            fail_msg("the byte at %zu is wrong", from);
}

TEST(a_backlog_takes_a_whole_window_however_much_is_credited)
{
    assert_int_equal(backlog_init(&backlog, &pool, NODE_ANY), REASON_NONE);
    for (uint64_t credited = 0; credited < 4 * WINDOW_USUAL; credited += 5 * CHUNK_SIZE - 1) {
        fill(&backlog, credited);
        assert_in_range(backlog.end - credited, WINDOW_USUAL, BACKLOG_USUAL);
        assert_int_equal(backlog_held(&backlog), BACKLOG_USUAL);
    }
}

TEST(trimming_keeps_what_is_not_credited)
{
    backlog_init(&backlog, &pool, NODE_ANY);
    fill(&backlog, 0);
    backlog_trim(&backlog, 10 * CHUNK_SIZE + 5);
    assert_int_equal(backlog_held(&backlog), BACKLOG_USUAL - 10 * CHUNK_SIZE);
    assert_replays(&backlog, 10 * CHUNK_SIZE + 5);
    backlog_trim(&backlog, backlog.end);
    assert_int_equal(backlog_held(&backlog), CHUNK_SIZE);
}

TEST(a_short_backlog_says_why_and_is_writable_only_with_room)
{
    lockable = 4 * CHUNK_SIZE;
    backlog_init(&backlog, &pool, NODE_ANY);
    fill(&backlog, 0);
    assert_int_equal(backlog.shortage, REASON_MEMLOCK);

    uint64_t needed = backlog_writable_at(&backlog);
    assert_in_range(needed, CHUNK_SIZE, backlog.end);
    assert_true(backlog_extend(&backlog, needed, 1));
}

static void open_backlog(struct backlog *to)
{
    assert_int_equal(backlog_init(to, &pool, NODE_ANY), REASON_NONE);
}

TEST(light_traffic_stays_in_one_chunk)
{
    open_backlog(&backlog);
    while (backlog.end < MIB) {
        uint64_t credited = (max_u64(backlog.end, 3 * KIB) - 3 * KIB) / KIB * KIB;

        assert_int_equal(put(&backlog, credited, 1000), 1000);
        assert_replays(&backlog, credited);
    }
    assert_int_equal(held(), CHUNK_SIZE);
}

/* What a device may still be reading: the address of a byte when it was published. */
struct posted {
    const char *address;
    uint64_t offset;
};

TEST(no_byte_is_lost_or_overwritten_before_its_credit_whatever_the_order_of_events)
{
    static struct posted posted[20000];
    unsigned seed = 1;
    uint64_t credited = 0;
    size_t first = 0;
    size_t count = 0;

    settings.pool_max = 300 * KIB;
    open_backlog(&backlog);
    while (count < COUNT_OF(posted)) {
        uint64_t ready = backlog.end;
        int choice = rand_r(&seed) % 32;

        if (ready > credited)
            posted[count++] = (struct posted){backlog_at(&backlog, ready - 1), ready - 1};
        if (choice < 18) {
            put(&backlog, credited, 1 + rand_r(&seed) % (choice ? 3 * KIB : 100 * KIB));
        } else if (choice < 29) {
            credited = (ready - rand_r(&seed) % (ready - credited + 1) / 4) / KIB * KIB;
        } else if (choice == 29) {
            backlog_trim(&backlog, credited);
            let_time_pass();
        } else {
            backlog_forget_shortage(&backlog);
        }
        assert_replays(&backlog, credited);
        while (first < count && posted[first].offset < credited)
            first++;
        for (size_t i = first; i < count; i++)
            assert_int_equal(*posted[i].address, byte_at(posted[i].offset));
    }
}

TEST(a_connection_that_opens_during_a_burst_keeps_none_of_its_memory)
{
    struct buffer kept;

    open_backlog(&backlog);
    fill(&backlog, 0);
    assert_int_equal(pool_get(&pool, CHUNK_SIZE, NODE_ANY, &kept), REASON_NONE);
    backlog_trim(&backlog, backlog.end - 5);
    backlog_move_home(&backlog);
    let_time_pass();
    assert_int_equal(held(), 2 * CHUNK_SIZE);
    assert_replays(&backlog, backlog.end - 5);
}

TEST(a_backlog_follows_a_larger_window_and_back)
{
    open_backlog(&backlog);
    backlog_fit_window(&backlog, WINDOW_MAX, true);
    fill(&backlog, 0);
    assert_int_equal(backlog.end, BACKLOG_MAX);
    assert_replays(&backlog, 0);
    backlog_fit_window(&backlog, 4 * KIB, true);
    fill(&backlog, backlog.end);
    assert_int_equal(backlog_held(&backlog), BACKLOG_USUAL);
    backlog_fit_window(&backlog, 64 * KIB, false);
    fill(&backlog, backlog.end);
    assert_int_equal(backlog_held(&backlog), 64 * KIB + SMALL_BACKLOG);
    assert_int_equal(backlog.shortage, REASON_PEER);
}

/* The refusal stands for the rest of the process, so this test comes last. */
TEST(after_a_refusal_the_limit_is_what_is_really_pinned)
{
    enum reason limit = REASON_NONE;

    budget_count_registered(256 * KIB);
    budget_note_refusal();
    assert_int_equal(budget_pinnable(&limit), 256 * KIB);
    assert_int_equal(limit, REASON_MEMLOCK);
}

TEST(a_second_borrower_still_gets_a_useful_window)
{
    static struct backlog second;
    struct pool other;

    settings.pool_max = MIB;
    pool_init(&other, pool.source, NODE_ANY);
    open_backlog(&backlog);
    fill(&backlog, 0);
    assert_in_range(backlog_held(&backlog), 700 * KIB, 800 * KIB);

    assert_int_equal(backlog_init(&second, &other, NODE_ANY), REASON_NONE);
    fill(&second, 0);
    assert_true(backlog_held(&second) >= WINDOW_USEFUL);
    backlog_destroy(&second);
    pool_destroy(&other);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, open_pool, close_pool)
#define PINNED_POOL_TEST(name) cmocka_unit_test_setup_teardown(name, open_pinned_pool, close_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(buffers_do_not_overlap),
        POOL_TEST(empty_slabs_go_but_for_the_first),
        POOL_TEST(the_cap_is_used_in_full_and_never_passed),
        POOL_TEST(a_source_that_refuses_a_whole_slab_is_asked_for_less),
        POOL_TEST(a_backlog_takes_a_whole_window_however_much_is_credited),
        POOL_TEST(trimming_keeps_what_is_not_credited),
        POOL_TEST(a_short_backlog_says_why_and_is_writable_only_with_room),
        PINNED_POOL_TEST(light_traffic_stays_in_one_chunk),
        PINNED_POOL_TEST(
            no_byte_is_lost_or_overwritten_before_its_credit_whatever_the_order_of_events),
        POOL_TEST(a_connection_that_opens_during_a_burst_keeps_none_of_its_memory),
        POOL_TEST(a_backlog_follows_a_larger_window_and_back),
        POOL_TEST(a_second_borrower_still_gets_a_useful_window),
        PINNED_POOL_TEST(after_a_refusal_the_limit_is_what_is_really_pinned),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
