#include "pattern.h"

#include <inttypes.h>
#include <string.h>

#include "support.h"

/* One round of multiply and fold, since emulated guests pay dearly for each instruction. */
static uint64_t mix(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

struct pattern pattern_between(uint16_t from_port, uint16_t to_port)
{
    return (struct pattern){.seed = mix((uint64_t)from_port << 16 | to_port)};
}

const void *pattern_peek(const struct pattern *pattern, size_t size)
{
    static _Thread_local uint64_t words[PATTERN_CHUNK / sizeof(uint64_t) + 1];
    uint64_t first = pattern->seed + pattern->offset / sizeof *words;
    size_t skipped = pattern->offset % sizeof *words;

    for (size_t i = 0; i * sizeof *words < skipped + size; i++)
        words[i] = mix(first + i);
    return (const char *)words + skipped;
}

void pattern_check(struct pattern *pattern, const void *received, size_t size)
{
    const char *expected = pattern_peek(pattern, size);

    if (memcmp(received, expected, size) != 0) {
        size_t right = 0;

        while (((const char *)received)[right] == expected[right])
            right++;
        die("wrong byte at offset %" PRIu64, pattern->offset + right);
    }
    pattern->offset += size;
}
