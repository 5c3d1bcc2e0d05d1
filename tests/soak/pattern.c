#include "pattern.h"

#include <string.h>

#include "plan.h"

/* A prime, so that no gap of whole buffers brings a stream back to the same bytes. */
enum { CYCLE = 8388593, FILE_SIZE = CYCLE + CALL_MAX };

static char *cycle;

struct shared_file pattern_create(void)
{
    struct shared_file file = shared_file_create(FILE_SIZE);
    struct dice dice = {0};

    pattern_open(file.path);
    for (size_t i = 0; i < CYCLE; i += sizeof(uint64_t))
        memcpy(cycle + i, &(uint64_t){roll(&dice)}, sizeof(uint64_t));
    memcpy(cycle + CYCLE, cycle, CALL_MAX);
    return file;
}

void pattern_open(const char *path)
{
    cycle = shared_file_map(path, FILE_SIZE);
}

size_t pattern_position(unsigned stream, uint64_t offset)
{
    return (roll(&(struct dice){stream}) % CYCLE + offset) % CYCLE;
}

const char *pattern_at(unsigned stream, uint64_t offset)
{
    return cycle + pattern_position(stream, offset);
}

long pattern_find(unsigned stream, uint64_t offset, const char *bytes, size_t size)
{
    const char *found = size >= 8 ? memmem(cycle, FILE_SIZE, bytes, 8) : NULL;

    if (!found)
        return 0;

    long distance = (found - pattern_at(stream, offset) + CYCLE) % CYCLE;
    return distance > CYCLE / 2 ? distance - CYCLE : distance;
}
