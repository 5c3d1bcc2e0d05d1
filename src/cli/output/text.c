#include "cli/output/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "cli/command.h"

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text size;
    double amount = (double)bytes;
    size_t unit = 0;

    while (amount >= 1024) {
        amount /= 1024;
        unit++;
    }
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, amount, units[unit]);
    return size;
}

struct short_text share_text(double share)
{
    struct short_text percent;

    if (share > 0 && share < 0.001)
        return (struct short_text){"<0.1%"};
    if (share > 0.999 && share < 1)
        share = 0.999;
    snprintf(percent.text, sizeof percent.text, "%.*f%%", share > 0 && share < 1, share * 100);
    return percent;
}

const char *plural(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}

size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);

    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }

    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Control characters, and those that break a line or reverse its direction. */
static bool steers_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

char *printable(const char *text)
{
    char *copy = allocated(malloc(strlen(text) * strlen("\\xNN") + 1));
    char *end = copy;

    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);

        if (length == 0 || steers_terminal(code)) {
            end += sprintf(end, "\\x%02x", (unsigned char)*text++);
        } else {
            end = mempcpy(end, text, length);
            text += length;
        }
    }
    *end = '\0';
    return copy;
}

void random_hex(char *text, size_t size)
{
    if (getrandom(text, size, 0) != (ssize_t)size)
        die(EXIT_FAILURE, "cannot get random bytes: %m");
    for (size_t i = 0; i < size; i++)
        text[i] = "0123456789abcdef"[text[i] & 0xf];
    text[size - 1] = '\0';
}
