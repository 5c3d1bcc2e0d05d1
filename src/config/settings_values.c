#include "config/settings_values.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ",;"

struct unit {
    const char *spellings;
    uint64_t scale;
};

bool value_trim(const char *text, char *trimmed, size_t size)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);

    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    /* An env-file or a YAML string can leave its quotes behind. */
    if (length >= 2 && (text[0] == '"' || text[0] == '\'') && text[length - 1] == text[0]) {
        text++;
        length -= 2;
    }
    if (length >= size)
        return false;
    memcpy(trimmed, text, length);
    trimmed[length] = '\0';
    return true;
}

bool value_is(const char *text, const char *words)
{
    size_t wanted = strlen(text);

    while (*words) {
        size_t length = strcspn(words, " ");

        if (length == wanted && strncasecmp(text, words, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

/* These bytes begin UTF-8's punctuation, symbols and full-width forms. */
bool value_has_typography(const char *text)
{
    return strpbrk(text, "\xc2\xe2\xef") || strstr(text, "\xe3\x80");
}

bool value_starts_with(const char *text, const char *prefix)
{
    return text[0] == prefix[0] && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool value_boolean(const char *text, bool *on)
{
    if (value_is(text, "on yes y true 1 enable enabled"))
        *on = true;
    else if (value_is(text, "off no n false 0 disable disabled none"))
        *on = false;
    else
        return false;
    return true;
}

/* Appends the digits at `*text` to `*number`. Returns how many there were, or 0 on overflow. */
static unsigned read_digits(const char **text, uint64_t *number)
{
    unsigned count = 0;

    for (; isdigit((unsigned char)**text); ++*text, count++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **text - '0', number))
            return 0;
    }
    return count;
}

bool value_count(const char *text, uint64_t max, uint64_t *count)
{
    uint64_t number = 0;

    if (read_digits(&text, &number) == 0 || *text || number > max)
        return false;
    *count = number;
    return true;
}

static uint64_t scale_of(const char *name, const struct unit *units)
{
    while (units->spellings && !value_is(name, units->spellings))
        units++;
    return units->scale;
}

/* A bare number is multiplied by `bare_scale`, and must be whole: "1.000" could be a thousand. */
static bool read_quantity(const char *text, const struct unit *units, uint64_t bare_scale,
                          uint64_t *quantity)
{
    uint64_t number = 0;
    unsigned decimals = 0;

    if (read_digits(&text, &number) == 0)
        return false;
    if (*text == '.') {
        text++;
        decimals = read_digits(&text, &number);
        if (decimals == 0 || !*text)
            return false;
    }
    text += strspn(text, BLANKS);

    uint64_t scale = *text ? scale_of(text, units) : bare_scale;

    if (scale == 0 || __builtin_mul_overflow(number, scale, &number))
        return false;
    for (; decimals > 0; decimals--)
        number /= 10;
    *quantity = number;
    return true;
}

bool value_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"b byte bytes", 1},         {"k kb ki kib", 1ULL << 10}, {"m mb mi mib", 1ULL << 20},
        {"g gb gi gib", 1ULL << 30}, {"t tb ti tib", 1ULL << 40}, {NULL, 0},
    };

    return read_quantity(text, units, 1, bytes);
}

bool value_duration(const char *text, uint64_t unit, uint64_t max, uint64_t *duration)
{
    static const struct unit units[] = {
        {"us µs usec", MICROSECOND},
        {"ms msec", MILLISECOND},
        {"s sec second seconds", SECOND},
        {"min minute minutes", 60ULL * SECOND},
        {NULL, 0},
    };
    uint64_t microseconds;

    if (!read_quantity(text, units, unit, &microseconds) || microseconds % unit != 0 ||
        microseconds / unit > max)
        return false;
    *duration = microseconds / unit;
    return true;
}

bool value_next_item(const char **list, char item[VALUE_ITEM_SIZE])
{
    const char *text = *list + strspn(*list, SEPARATORS);
    size_t length = 0;

    if (!*text)
        return false;
    while (*text && !strchr(SEPARATORS, *text)) {
        const char *next = text + 1 + strspn(text + 1, BLANKS);

        if (length < VALUE_ITEM_SIZE)
            item[length++] = *text;
        text = *text == '-' || *next == '-' ? next : text + 1;
    }
    item[length < VALUE_ITEM_SIZE ? length : 0] = '\0';
    *list = text;
    return true;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

unsigned value_distance(const char *a, const char *b)
{
    enum { LONGEST = 32 };
    uint8_t cost[LONGEST + 1][LONGEST + 1]; /* between the first i letters of a and j of b */
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);

    if (a_length > LONGEST || b_length > LONGEST)
        return UINT_MAX;
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            int changed = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);

            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = MIN(best, changed);
        }
    }
    return cost[a_length][b_length];
}
