#include "unit.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/settings_table.h"

static char complaint[1024];

static void remember(const char *text)
{
    snprintf(complaint, sizeof complaint, "%s", text);
}

static unsigned read_environment(const char *const *environment)
{
    memset(&settings, 0, sizeof settings);
    complaint[0] = '\0';
    return settings_read((char *const *)environment, remember);
}

#define READ(...) read_environment((const char *const[]){__VA_ARGS__, NULL})

static void assert_defaults(void)
{
    assert_int_equal(settings.transports.count, 3);
    assert_int_equal(settings.transports.paths[0], SHUNT_PATH_SHM);
    assert_int_equal(settings.transports.paths[2], SHUNT_PATH_RSOCKET);
    assert_int_equal(settings.after, 32);
    assert_int_equal(settings.wait_ms, 0);
    assert_int_equal(settings.pool_max, 256 << 20);
    assert_int_equal(settings.spin_us, SPIN_AUTO);
    assert_int_equal(settings.log, LOG_LEVEL_WARN);
    assert_true(settings.stats);
    assert_int_equal(settings.subnets.subnet_count, 0);
    assert_int_equal(settings.devices.count, 0);
    assert_int_equal(settings.dscp, DSCP_AUTO);
    assert_int_equal(settings.mtu + settings.pkey + settings.service_level, 0);
    assert_int_equal(settings.ack_timeout_ms, 250);
    assert_int_equal(settings.retries, 6);
    assert_int_equal(settings.ports.last, 0);
}

TEST(an_absent_or_empty_setting_keeps_its_default)
{
    assert_int_equal(READ("PATH=/bin", "SHUNTED=1", "SHUNT_POOL_MAX=", "SHUNT_TRANSPORTS= "), 0);
    assert_defaults();
    assert_false(settings.secret_given);
    assert_int_equal(read_environment(NULL), 0);
    assert_defaults();
}

TEST(a_plain_load_writes_only_the_start_of_the_struct)
{
    unsigned char *bytes = (unsigned char *)&settings;

    memset(bytes, 0x55, sizeof settings);
    settings_load((char *const[]){"HOME=/home/user", NULL});
    for (size_t i = 128; i < sizeof settings; i++)
        assert_int_equal(bytes[i], 0x55);
}

TEST(sizes_are_read_as_people_type_them)
{
    static const char *const spellings[] = {
        "SHUNT_POOL_MAX=64M",      "SHUNT_POOL_MAX=64 MiB",  "SHUNT_POOL_MAX=64mb",
        "SHUNT_POOL_MAX= 64Mi\r",  "SHUNT_POOL_MAX=\"64M\"", "SHUNT_POOL_MAX=65536k",
        "SHUNT_POOL_MAX=67108864", "SHUNT_POOL_MAX=0.0625G",
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_int_equal(READ(spellings[i]), 0);
        assert_int_equal(settings.pool_max, 64 << 20);
    }
    READ("SHUNT_POOL_MAX=6G");
    assert_int_equal(settings.pool_max, 6ULL << 30);
}

TEST(words_lists_and_times_are_read_as_people_type_them)
{
    assert_int_equal(READ("SHUNT_TRANSPORTS=Verbs, shm, verbs,", "SHUNT_STATS=OFF",
                          "SHUNT_LOG=Debug", "SHUNT_WAIT_MS=1.5 s", "SHUNT_SPIN_US=50us",
                          "SHUNT_PORTS=7000 - 7100", "SHUNT_DEVICE= mlx5_0 ", "SHUNT_AFTER=0",
                          "SHUNT_SUBNETS=10.0.0.0/8, fd00::/8"),
                     0);
    assert_int_equal(settings.transports.count, 2);
    assert_int_equal(settings.transports.paths[0], SHUNT_PATH_VERBS);
    assert_true(settings_allow_transport(SHUNT_PATH_SHM));
    assert_false(settings_allow_transport(SHUNT_PATH_RSOCKET));
    assert_false(settings.stats);
    assert_int_equal(settings.log, LOG_LEVEL_DEBUG);
    assert_int_equal(settings.wait_ms, 1500);
    assert_int_equal(settings.spin_us, 50);
    assert_int_equal(settings.ports.first, 7000);
    assert_int_equal(settings.ports.last, 7100);
    assert_true(settings_allow_port("mlx5_0", 2));
    assert_false(settings_allow_port("mlx5_1", 0));
    assert_int_equal(settings.after, 0);
    assert_int_equal(settings.subnets.subnet_count, 2);
    READ("SHUNT_TRANSPORTS=none");
    assert_int_equal(settings.transports.count, 0);
}

TEST(devices_and_classes_are_read_as_other_tools_write_them)
{
    assert_int_equal(READ("SHUNT_DEVICE=mlx5_0:1, mlx5_1 mlx5_2/2", "SHUNT_DSCP=AF31"), 0);
    assert_true(settings_allow_port("mlx5_0", 0) && settings_allow_port("mlx5_0", 1));
    assert_true(settings_allow_port("mlx5_1", 2) && settings_allow_port("mlx5_2", 2));
    assert_false(settings_allow_port("mlx5_0", 2) || settings_allow_port("mlx5_10", 1));
    assert_int_equal(settings_traffic_class(0), 104);
    READ("SHUNT_MTU=2K", "SHUNT_PKEY=0x80A1");
    assert_int_equal(settings.mtu, 2048);
    assert_int_equal(settings.pkey, 0xa1);
    READ("SHUNT_DSCP=cs3");
    assert_int_equal(settings.dscp, 24);
}

static bool may_route_to(const char *text)
{
    struct endpoint endpoint = {0};

    assert_int_equal(inet_pton(AF_INET6, text, endpoint.address), 1);
    return settings_allow_routing_to(&endpoint);
}

TEST(only_private_and_listed_addresses_are_routed_to)
{
    static const char *const allowed[] = {
        "::ffff:10.255.0.1",
        "::ffff:172.16.0.1",
        "::ffff:172.31.255.1",
        "::ffff:192.168.9.1",
        "::ffff:100.64.0.1",
        "::ffff:100.127.255.1",
        "fc00::1",
        "fdff::1",
        "::ffff:203.0.113.9",
    };
    static const char *const refused[] = {
        "::ffff:11.0.0.1",   "::ffff:172.15.0.1",  "::ffff:172.32.0.1", "::ffff:192.169.0.1",
        "::ffff:100.63.0.1", "::ffff:100.128.0.1", "fe00::1",           "2001:db8::a00:1",
    };

    READ("SHUNT_SUBNETS=203.0.113.0/24");
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        assert_true(may_route_to(allowed[i]));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(may_route_to(refused[i]));
}

TEST(a_malformed_value_is_named_and_keeps_the_default)
{
    static const char *const entries[][2] = {
        {"SHUNT_POOL_MAX", "lots"},
        {"SHUNT_POOL_MAX", "-1"},
        {"SHUNT_POOL_MAX", "1,5G"},
        {"SHUNT_POOL_MAX", "1.000"},
        {"SHUNT_POOL_MAX", "64Q"},
        {"SHUNT_POOL_MAX", "99999999999T"},
        {"SHUNT_AFTER", "3x"},
        {"SHUNT_AFTER", "99999999999999999999"},
        {"SHUNT_WAIT_MS", "10us"},
        {"SHUNT_SPIN_US", "2s"},
        {"SHUNT_LOG", "loud"},
        {"SHUNT_STATS", "maybe"},
        {"SHUNT_PORTS", "7100-7000"},
        {"SHUNT_PORTS", "7000,7001"},
        {"SHUNT_DEVICE", "rxe0, rxe1:x"},
        {"SHUNT_DEVICE", "mlx5_0:0"},
        {"SHUNT_DEVICE", "^mlx5_0"},
        {"SHUNT_DEVICE", ":1"},
        {"SHUNT_MTU", "9000"},
        {"SHUNT_PKEY", "8001"},
        {"SHUNT_PKEY", "0x8000"},
        {"SHUNT_DSCP", "106"},
        {"SHUNT_DSCP", "af51"},
        {"SHUNT_SERVICE_LEVEL", "16"},
        {"SHUNT_ACK_TIMEOUT_MS", "0"},
        {"SHUNT_RETRIES", "8"},
        {"SHUNT_SUBNETS", "10.0.0.0/8, 22"},
    };
    char entry[128];

    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        snprintf(entry, sizeof entry, "%s=%s", entries[i][0], entries[i][1]);
        assert_int_equal(READ(entry), 1);
        assert_contains(complaint, entries[i][0]);
        assert_contains(complaint, entries[i][1]);
        assert_contains(complaint, "expected");
        assert_defaults();
    }
}

TEST(a_malformed_rule_leaves_everything_on_tcp)
{
    struct tuple any = {0};

    READ("SHUNT_DENY=22, 10.0.0.0/8", "SHUNT_ALLOW=all");
    assert_true(rules_permit(&settings.allow, &settings.deny, &any, "java"));
    assert_int_equal(READ("SHUNT_DENY=22, 10.0.0/8"), 1);
    assert_contains(complaint, "every connection stays on TCP");
    assert_false(rules_permit(&settings.allow, &settings.deny, &any, "java"));
    assert_int_equal(READ("SHUNT_ALLOW=java, 70000"), 1);
    assert_false(rules_permit(&settings.allow, &settings.deny, &any, "java"));
    assert_int_equal(READ("SHUNT_DENY=all"), 0);
    assert_false(rules_permit(&settings.allow, &settings.deny, &any, "java"));
}

TEST(a_misspelt_off_switch_turns_shunt_off)
{
    static const char *const entries[] = {"SHUNT_TRANSPORTS=,",    "SHUNT_TRANSPORTS=verbs,smh",
                                          "SHUNT_TRANPSORTS=none", "SHUNT_OFF=1",
                                          "SHUNT_ENABLED=no",      "SHUNT_ALOW=java"};

    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        assert_int_equal(READ(entries[i], "SHUNT_TRANSPORTS=shm"), 1);
        assert_contains(complaint, "every connection stays on TCP");
        assert_int_equal(settings.transports.count, 0);
    }
    assert_int_equal(READ("SHUNT_DISABLE=0", "SHUNT_ENABLED=yes"), 2);
    assert_defaults();
}

TEST(an_unknown_name_gets_its_near_miss_and_its_value_stays_unsaid)
{
    static const char *const cases[][2] = {
        {"SHUNT_SECERT=hunter2", "did you mean SHUNT_SECRET ("},
        {"SHUNT_POOLMAX=hunter2", "did you mean SHUNT_POOL_MAX ("},
        {"SHUNT_LOG_LEVEL=hunter2", "did you mean SHUNT_LOG ("},
        {"SHUNT_SPIN=hunter2", "did you mean SHUNT_SPIN_US ("},
        {"SHUNT_after=hunter2", "did you mean SHUNT_AFTER ("},
        {"SHUNT_COLOUR=hunter2", "SHUNT_STATS, SHUNT_STATS_DIR"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(READ(cases[i][0]), 1);
        assert_contains(complaint, cases[i][1]);
        assert_null(strstr(complaint, "hunter2"));
    }
}

TEST(an_overlong_value_is_refused_and_a_secret_is_not_echoed)
{
    static char entry[2 * PATH_MAX];

    for (const struct setting *setting = setting_table; setting->name; setting++) {
        memset(entry, 'z', sizeof entry - 1);
        entry[snprintf(entry, sizeof entry, "%s=", setting->name)] = 'z';
        assert_int_equal(READ(entry), 1);
        assert_contains(complaint, setting->valid);
        assert_int_equal(strstr(complaint, "zzz") == NULL, setting->type == SETTING_SECRET);
    }
}

TEST(paths_are_made_absolute_at_load)
{
    assert_int_equal(chdir("/usr"), 0);
    READ("SHUNT_LOG_FILE=shunt.log", "SHUNT_SECRET_FILE=~/key", "SHUNT_STATS_DIR=/a b", "HOME=/h");
    assert_string_equal(settings.log_file, "/usr/shunt.log");
    assert_string_equal(settings.secret_file, "/h/key");
    assert_string_equal(settings.stats_dir, "/a b");
}

TEST(the_first_of_a_repeated_name_counts)
{
    READ("SHUNT_AFTER=1", "SHUNT_AFTER=2");
    assert_int_equal(settings.after, 1);
}

TEST(a_load_writes_one_line_per_fault_and_preserves_errno)
{
    char *const environment[] = {"SHUNT_LOG=a\nb\033", NULL};
    char output[1024] = "";
    int original = dup(STDERR_FILENO);
    int capture = memfd_create("stderr", 0);

    memset(&settings, 0, sizeof settings);
    dup2(capture, STDERR_FILENO);
    settings_load(environment);
    close(STDERR_FILENO);
    errno = EDOM;
    settings_load(environment);

    int after = errno;

    dup2(original, STDERR_FILENO);
    assert_int_equal(after, EDOM);
    assert_true(pread(capture, output, sizeof output - 1, 0) > 0);
    assert_contains(output, "]: warn: SHUNT_LOG=\"a?b?\" is not valid");
    assert_string_equal(strchr(output, '\n'), "\n");
    close(capture);
    close(original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_absent_or_empty_setting_keeps_its_default),
        cmocka_unit_test(a_plain_load_writes_only_the_start_of_the_struct),
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(words_lists_and_times_are_read_as_people_type_them),
        cmocka_unit_test(devices_and_classes_are_read_as_other_tools_write_them),
        cmocka_unit_test(only_private_and_listed_addresses_are_routed_to),
        cmocka_unit_test(a_malformed_value_is_named_and_keeps_the_default),
        cmocka_unit_test(a_malformed_rule_leaves_everything_on_tcp),
        cmocka_unit_test(a_misspelt_off_switch_turns_shunt_off),
        cmocka_unit_test(an_unknown_name_gets_its_near_miss_and_its_value_stays_unsaid),
        cmocka_unit_test(an_overlong_value_is_refused_and_a_secret_is_not_echoed),
        cmocka_unit_test(paths_are_made_absolute_at_load),
        cmocka_unit_test(the_first_of_a_repeated_name_counts),
        cmocka_unit_test(a_load_writes_one_line_per_fault_and_preserves_errno),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
