#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/secret.h"

#define KEY "0123456789abcdef"
#define FILE_NAME "." SECRET_USER_FILE

static char home[] = "/tmp/shunt-secret-XXXXXX";
static struct secret secret;

static void save(const void *bytes, size_t length, mode_t mode)
{
    unlink(FILE_NAME);

    int fd = open(FILE_NAME, O_WRONLY | O_CREAT, 0600);

    assert_int_equal(write(fd, bytes, length), length);
    assert_int_equal(fchmod(fd, mode), 0);
    close(fd);
}

#define SAVE(literal, mode) save(literal, sizeof(literal) - 1, mode)

static enum reason read_with(const char *entry)
{
    char home_entry[64];

    snprintf(home_entry, sizeof home_entry, "HOME=%s", home);
    memset(&settings, 0, sizeof settings);
    settings_read((char *const[]){home_entry, (char *)entry, NULL}, NULL);
    errno = EDOM;

    enum reason reason = secret_read(&secret);

    assert_int_equal(errno, EDOM);
    return reason;
}

static void assert_secret(const char *entry, const char *expected)
{
    assert_int_equal(read_with(entry), REASON_NONE);
    assert_int_equal(secret.length, strlen(expected));
    assert_memory_equal(secret.bytes, expected, secret.length);
}

static void assert_refused(const char *entry, const char *fault)
{
    assert_int_equal(read_with(entry), REASON_BAD_SECRET);
    assert_int_equal(secret.length, 0);
    assert_contains(secret.problem, fault);
    assert_null(strstr(secret.problem, "0123456789"));
}

TEST(line_endings_and_byte_order_marks_do_not_change_the_secret)
{
    static const char *const forms[] = {KEY, KEY "\n", KEY "\r\n\r\n", "\xef\xbb\xbf" KEY "\r\n",
                                        "\n \t" KEY " \n"};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        save(forms[i], strlen(forms[i]), 0640);
        assert_secret(NULL, KEY);
    }
    SAVE(KEY "\r\n" KEY "\r\n", 0600);
    assert_secret(NULL, KEY "\n" KEY);
    assert_secret("SHUNT_SECRET=" KEY "\r", KEY);
}

TEST(utf16_is_the_same_secret_or_is_refused)
{
    save(u"\ufeff" KEY "\r\n", sizeof u"\ufeff" KEY "\r\n" - 2, 0600);
    assert_secret(NULL, KEY);
    save(u"\ufeff" KEY "é", sizeof u"\ufeff" KEY, 0600);
    assert_refused(NULL, "UTF-16");
}

TEST(an_empty_short_or_long_secret_is_refused)
{
    static char long_secret[8 * SECRET_MAX] = "SHUNT_SECRET=";

    SAVE("\r\n", 0600);
    assert_refused(NULL, "is empty");
    SAVE("0123456789abcde\n", 0600);
    assert_refused(NULL, "too short");
    memset(strchr(long_secret, '=') + 1, 'x', sizeof long_secret / 2);
    assert_refused(long_secret, "too long");
    save(long_secret, SECRET_MAX + 1, 0600);
    assert_refused(NULL, "too long");
    save(long_secret, sizeof long_secret, 0600);
    assert_refused(NULL, "too long");
}

TEST(a_file_open_to_the_world_is_refused)
{
    SAVE(KEY, 0644);
    assert_refused(NULL, "world-readable");
    assert_contains(secret.problem, home);
    SAVE(KEY, 0602);
    assert_refused(NULL, "world-writable");
}

TEST(a_fifo_is_refused_without_waiting)
{
    unlink(FILE_NAME);
    assert_int_equal(mkfifo(FILE_NAME, 0600), 0);
    assert_refused(NULL, "not a regular file");
}

TEST(a_chosen_source_never_falls_back_to_the_default_file)
{
    SAVE(KEY, 0600);
    assert_secret("SHUNT_SECRET=another " KEY, "another " KEY);
    assert_string_equal(secret.source, "SHUNT_SECRET");
    assert_refused("SHUNT_SECRET=", "is empty");
    assert_int_equal(read_with("SHUNT_SECRET_FILE=missing"), REASON_NO_SECRET);
    assert_contains(secret.problem, "/missing");
}

TEST(a_path_in_place_of_the_secret_is_refused)
{
    assert_refused("SHUNT_SECRET=/proc/self/environ", "SHUNT_SECRET_FILE");
}

static int make_home(void **state __attribute__((unused)))
{
    return !mkdtemp(home) || chdir(home) || mkdir(".config", 0700) || mkdir(".config/shunt", 0700);
}

static int remove_home(void **state __attribute__((unused)))
{
    return unlink(FILE_NAME) || rmdir(".config/shunt") || rmdir(".config") || rmdir(home);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_endings_and_byte_order_marks_do_not_change_the_secret),
        cmocka_unit_test(utf16_is_the_same_secret_or_is_refused),
        cmocka_unit_test(an_empty_short_or_long_secret_is_refused),
        cmocka_unit_test(a_file_open_to_the_world_is_refused),
        cmocka_unit_test(a_fifo_is_refused_without_waiting),
        cmocka_unit_test(a_chosen_source_never_falls_back_to_the_default_file),
        cmocka_unit_test(a_path_in_place_of_the_secret_is_refused),
    };

    return cmocka_run_group_tests(tests, make_home, remove_home);
}
