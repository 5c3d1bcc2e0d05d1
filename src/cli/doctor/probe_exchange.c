/* Each end in turn sends a header, random bytes and their checksum. Numbers are big-endian. */
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/doctor/probe.h"
#include "cli/timing.h"

#define MAGIC "SHUNTDR1"
#define FNV_BASIS 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

enum { BLOCK_WORDS = 8192, BLOCK_SIZE = BLOCK_WORDS * sizeof(uint64_t) };

struct header {
    char magic[8];
    uint64_t size;
};

static bool fail(struct probe_result *result, const char *problem)
{
    snprintf(result->problem, sizeof result->problem, "%s", problem);
    return false;
}

bool probe_move(int fd, bool sending, void *bytes, size_t size, struct probe_result *result)
{
    for (char *next = bytes; size > 0;) {
        ssize_t count = sending ? send(fd, next, size, MSG_NOSIGNAL) : recv(fd, next, size, 0);

        if (count == 0)
            return fail(result, "the other end closed the connection early");
        if (count < 0 && errno != EINTR)
            return fail(result, errno == EAGAIN ? "the other end went silent" : strerror(errno));
        next += MAX(count, 0);
        size -= MAX(count, 0);
    }
    return true;
}

/* FNV-1a, a word at a time. It clears the rest of a last, partial word. */
static uint64_t add_to_checksum(uint64_t checksum, uint64_t block[BLOCK_WORDS], size_t size)
{
    memset((char *)block + size, 0, -size % sizeof *block);
    for (size_t i = 0; i < howmany(size, sizeof *block); i++)
        checksum = (checksum ^ le64toh(block[i])) * FNV_PRIME;
    return checksum;
}

static bool send_data(int fd, uint64_t size, struct probe_result *result)
{
    struct header header = {MAGIC, htobe64(size)};
    uint64_t block[BLOCK_WORDS];
    uint64_t checksum = FNV_BASIS;
    uint64_t state = (uint64_t)(monotonic_seconds() * 1e9);

    if (!probe_move(fd, true, &header, sizeof header, result))
        return false;
    for (size_t part; (part = MIN(size, BLOCK_SIZE)) > 0; size -= part) {
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            block[i] = state = state * 6364136223846793005ULL + 1;
        checksum = add_to_checksum(checksum, block, part);
        if (!probe_move(fd, true, block, part, result))
            return false;
    }
    checksum = htobe64(checksum);
    return probe_move(fd, true, &checksum, sizeof checksum, result);
}

static bool receive_data(int fd, struct probe_result *result)
{
    struct header header;
    uint64_t block[BLOCK_WORDS];
    uint64_t checksum = FNV_BASIS;
    uint64_t claimed;

    if (!probe_move(fd, false, &header, sizeof header, result))
        return false;

    uint64_t size = be64toh(header.size);

    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || size > PROBE_SIZE_MAX)
        return fail(result, "the other end is not `shunt doctor`");
    for (size_t part; (part = MIN(size, BLOCK_SIZE)) > 0; size -= part) {
        if (!probe_move(fd, false, block, part, result))
            return false;
        checksum = add_to_checksum(checksum, block, part);
    }
    if (!probe_move(fd, false, &claimed, sizeof claimed, result))
        return false;
    return be64toh(claimed) == checksum || fail(result, "the bytes received fail their checksum");
}

void probe_exchange(int fd, bool first, const struct probe_request *request,
                    struct probe_result *result)
{
    uint64_t size = request->size;
    double start = monotonic_seconds();

    result->outcome = PROBE_BROKEN;
    if (first ? !send_data(fd, size, result) || !receive_data(fd, result)
              : !receive_data(fd, result) || !send_data(fd, size, result))
        return;
    result->preloaded = shunt_query(fd, &result->info) == 0;

    bool is_willing = result->preloaded && result->info.send_path != SHUNT_PATH_TCP &&
                      result->info.receive_path != SHUNT_PATH_TCP && request->measure_ms;
    char farewell = is_willing ? 1 : 0;
    /* Neither end closes, which hands back, until both have checked their bytes and their path. */
    if (probe_move(fd, true, &farewell, 1, result) && probe_move(fd, false, &farewell, 1, result))
        result->outcome = PROBE_COMPLETE;
    result->is_to_measure = result->outcome == PROBE_COMPLETE && is_willing && farewell;
    result->seconds = monotonic_seconds() - start;
}
