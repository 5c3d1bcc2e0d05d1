/* The pool, and the backlog that draws on it. */
#include "base/counters.h"
#include "base/settings.h"
#include "manual_service.h"
#include "pool/backlog.h"
#include "pool/placement.h"
#include "unit.h"

static struct pool pool;
static uint64_t lockable; /* what the source will still give */

static enum reason create_slab(struct pool *from, struct slab *slab)
{
    (void)from;
    if (slab->size > lockable)
        return REASON_MEMLOCK;
    lockable -= slab->size;
    return pool_map_private(slab);
}

static void destroy_slab(struct pool *from, struct slab *slab)
{
    lockable += slab->size;
    pool_unmap_private(from, slab);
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
    static const struct slab_source source = {create_slab, destroy_slab};

    (void)state;
    settings.pool_max = lockable = 256 * MIB;
    pool_init(&pool, &source, NODE_ANY);
    return 0;
}

static int close_pool(void **state)
{
    (void)state;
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

static void fill(struct backlog *backlog, uint64_t credited)
{
    while (backlog_extend(backlog, credited))
        continue;
    backlog->end = backlog->next_chunk * CHUNK_SIZE;
}

TEST(a_backlog_takes_a_whole_window_however_much_is_credited)
{
    struct backlog backlog = {0};

    assert_int_equal(backlog_init(&backlog, &pool, NODE_ANY), REASON_NONE);
    for (uint64_t credited = 0; credited < 4 * WINDOW_MAX; credited += 5 * CHUNK_SIZE - 1) {
        fill(&backlog, credited);
        assert_in_range(backlog.end - credited, WINDOW_MAX, BACKLOG_MAX);
        assert_int_equal(backlog_held(&backlog), BACKLOG_MAX);
    }
}

TEST(trimming_keeps_what_is_not_credited)
{
    struct backlog backlog = {0};

    backlog_init(&backlog, &pool, NODE_ANY);
    fill(&backlog, 0);
    *backlog_at(&backlog, 10 * CHUNK_SIZE + 5) = 'x';
    backlog_trim(&backlog, 10 * CHUNK_SIZE + 5);
    assert_int_equal(backlog_held(&backlog), BACKLOG_MAX - 10 * CHUNK_SIZE);
    assert_int_equal(*backlog_at(&backlog, 10 * CHUNK_SIZE + 5), 'x');
    backlog_trim(&backlog, backlog.end);
    assert_int_equal(backlog_held(&backlog), CHUNK_SIZE);
}

TEST(a_short_backlog_says_why_and_is_writable_only_with_room)
{
    struct backlog backlog = {0};

    lockable = 4 * CHUNK_SIZE;
    backlog_init(&backlog, &pool, NODE_ANY);
    fill(&backlog, 0);
    assert_int_equal(backlog.shortage, REASON_MEMLOCK);

    uint64_t needed = backlog_writable_at(&backlog);
    assert_in_range(needed, CHUNK_SIZE, backlog.end);
    assert_true(backlog_extend(&backlog, needed));
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, open_pool, close_pool)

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
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
