#include "unit.h"

#include <arpa/inet.h>

#include "config/rules.h"
#include "config/settings_values.h"

static struct rules rules_of(const char *list)
{
    struct rules rules = {0};
    char item[VALUE_ITEM_SIZE];

    while (value_next_item(&list, item))
        assert_true(rules_add(&rules, item));
    return rules;
}

/* For a connection from local port 5000. */
static bool permits(const char *allow, const char *deny, const char *remote, uint16_t port,
                    const char *program)
{
    struct rules allowed = rules_of(allow);
    struct rules denied = rules_of(deny);
    struct tuple tuple = {.local.port = htons(5000), .remote.port = htons(port)};

    assert_int_equal(inet_pton(AF_INET6, remote, tuple.remote.address), 1);
    return rules_permit(&allowed, &denied, &tuple, program);
}

TEST(no_rules_permit_everything)
{
    assert_true(permits("", "", "::ffff:10.0.0.1", 80, "java"));
}

TEST(subnets_match_the_remote_address_to_the_bit)
{
    assert_true(permits("10.0.0.0/9", "", "::ffff:10.127.255.255", 80, "java"));
    assert_false(permits("10.0.0.0/9", "", "::ffff:10.128.0.0", 80, "java"));
    assert_true(permits("10.0.0.1", "", "::ffff:10.0.0.1", 80, "java"));
    assert_false(permits("10.0.0.1", "", "::ffff:10.0.0.2", 80, "java"));
    assert_true(permits("fd00::/8", "", "fd12::1", 80, "java"));
    assert_false(permits("0.0.0.0/0", "", "fd12::1", 80, "java"));
}

TEST(ports_match_either_end)
{
    assert_true(permits("5000", "", "::1", 80, "java"));
    assert_true(permits("70 - 80", "", "::1", 80, "java"));
    assert_false(permits("70-79, 81-4999", "", "::1", 80, "java"));
}

TEST(allow_needs_one_entry_of_each_kind_listed)
{
    const char *allow = "java, python3.11, 80, 443, 10.0.0.0/8";

    assert_true(permits(allow, "", "::ffff:10.0.0.1", 443, "python3.11"));
    assert_false(permits(allow, "", "::ffff:10.0.0.1", 443, "python3"));
    assert_false(permits(allow, "", "::ffff:10.0.0.1", 22, "java"));
    assert_false(permits(allow, "", "::ffff:11.0.0.1", 443, "java"));
}

TEST(any_deny_entry_beats_allow)
{
    assert_true(permits("java", "22, sshd, ::2", "::1", 80, "java"));
    assert_false(permits("java", "80, sshd, ::2", "::1", 80, "java"));
    assert_false(permits("java", "22, java, ::2", "::1", 80, "java"));
    assert_false(permits("java", "22, sshd, ::1", "::1", 80, "java"));
}

TEST(a_mistyped_entry_does_not_pass_for_a_program)
{
    static const char *const items[] = {
        "10.0.0.256",     "10.0.0/8",    "10.0.0.0/33", "10.0.0.0/",
        "10.0.*",         "10.0.0.1:80", "::1/129",     "0",
        "65536",          "90-80",       "80-",         "",
        "/bin/sh",        "java*",       "localhost",   "10.0.0.l",
        "db.example.com", "“22”",        "‘java’",      "22–25",
        "22\u00a0",       "２２",
    };
    struct rules rules = {0};

    for (size_t i = 0; i < COUNT_OF(items); i++) {
        if (rules_add(&rules, items[i]))
            fail_msg("\"%s\" was accepted", items[i]);
    }
}

TEST(a_full_list_refuses_more)
{
    static const char *const items[] = {"80", "java", "10.0.0.1"};
    struct rules rules = {0};

    for (size_t i = 0; i < COUNT_OF(items); i++) {
        for (unsigned count = 0; count < RULES_MAX; count++)
            assert_true(rules_add(&rules, items[i]));
        assert_false(rules_add(&rules, items[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rules_permit_everything),
        cmocka_unit_test(subnets_match_the_remote_address_to_the_bit),
        cmocka_unit_test(ports_match_either_end),
        cmocka_unit_test(allow_needs_one_entry_of_each_kind_listed),
        cmocka_unit_test(any_deny_entry_beats_allow),
        cmocka_unit_test(a_mistyped_entry_does_not_pass_for_a_program),
        cmocka_unit_test(a_full_list_refuses_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
