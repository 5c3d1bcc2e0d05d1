#include "config/settings.h"
#include "peer/seal.h"
#include "unit.h"

static const struct greeting diallers = {.nonce = {1}};
static const struct greeting listeners = {.nonce = {2}};
static const struct tuple tuple = {.local.port = 1, .remote.port = 2};

static struct seal seal_of(bool from_dialler, const struct greeting *first,
                           const struct greeting *second, const struct tuple *between)
{
    struct subject subject = subject_about(SUBJECT_CHANNEL, between);
    uint8_t digest[KEY_SIZE];
    struct keys keys;
    struct seal seal;

    subject.greetings[0] = *first;
    subject.greetings[1] = *second;
    seal_keys_for(&subject, &keys);
    seal_digest(&subject, digest);
    seal_derive(&seal, &keys, digest, from_dialler);
    return seal;
}

static struct seal dialler_to_listener(void)
{
    return seal_of(true, &diallers, &listeners, &tuple);
}

static struct record first_record(void)
{
    struct seal seal = dialler_to_listener();
    struct record record = {.frame.type = FRAME_OFFER};

    seal_record(&seal, &record);
    return record;
}

TEST(a_record_is_good_once)
{
    struct seal seal = dialler_to_listener();
    struct record record = first_record();

    assert_true(seal_check_record(&seal, &record));
    assert_false(seal_check_record(&seal, &record));
}

TEST(every_byte_of_a_record_is_covered)
{
    for (size_t i = 0; i < sizeof(struct record); i++) {
        struct seal seal = dialler_to_listener();
        struct record record = first_record();

        ((uint8_t *)&record)[i] ^= 1;
        assert_false(seal_check_record(&seal, &record));
    }
}

TEST(a_record_is_no_good_reflected_or_on_another_channel_or_through_nat)
{
    struct greeting fresh = {.nonce = {3}};
    struct tuple translated = {.local.port = 9, .remote.port = 2};
    struct record record = first_record();
    struct seal seals[4];

    seals[0] = seal_of(false, &diallers, &listeners, &tuple);
    seals[1] = seal_of(true, &fresh, &listeners, &tuple);
    seals[2] = seal_of(true, &diallers, &fresh, &tuple);
    seals[3] = seal_of(true, &diallers, &listeners, &translated);
    for (size_t i = 0; i < COUNT_OF(seals); i++)
        assert_false(seal_check_record(&seals[i], &record));
}

TEST(every_byte_of_a_hello_is_covered)
{
    struct hello hello = {.identity = 7, .tuple = tuple};

    seal_datagram(seal_master_keys(), &hello, sizeof hello);
    assert_true(seal_check_datagram(seal_master_keys(), &hello, sizeof hello));
    for (size_t i = 0; i < sizeof hello; i++) {
        struct hello changed = hello;

        ((uint8_t *)&changed)[i] ^= 1;
        assert_false(seal_check_datagram(seal_master_keys(), &changed, sizeof changed));
    }
}

static int load_secret(void **state)
{
    (void)state;
    settings_load((char *[]){"SHUNT_SECRET=a secret for the tests alone", NULL});
    return seal_init();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_good_once),
        cmocka_unit_test(every_byte_of_a_record_is_covered),
        cmocka_unit_test(a_record_is_no_good_reflected_or_on_another_channel_or_through_nat),
        cmocka_unit_test(every_byte_of_a_hello_is_covered),
    };

    return cmocka_run_group_tests(tests, load_secret, NULL);
}
