#include "socket/source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/real.h"

/* A file is sent in many calls, each where the last one ended, and needs only one look. */
static THREAD_LOCAL struct {
    int file;
    off_t next;
    off_t size;
} last;

static off_t position_of(const struct transfer *transfer)
{
    return transfer->file_offset ? *transfer->file_offset
                                 : sys(SYS_lseek, transfer->file, 0, SEEK_CUR);
}

long source_peek(const struct transfer *transfer, char *buffer, size_t size)
{
    return sys(SYS_pread64, transfer->file, buffer, size, position_of(transfer));
}

static bool continues_last(const struct transfer *transfer)
{
    return transfer->file == last.file && transfer->file_offset &&
           *transfer->file_offset == last.next && last.size - last.next >= (off_t)transfer->size;
}

bool source_measure(struct transfer *transfer)
{
    struct stat status;

    if (continues_last(transfer))
        return true;
    if (sys(SYS_fstat, transfer->file, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    off_t position = position_of(transfer);
    if (position < 0)
        return false;
    if (position < status.st_size)
        transfer->size = min_u64(transfer->size, (uint64_t)(status.st_size - position));
    else if (source_peek(transfer, &(char){0}, 1) == 0) /* files in /proc do not know their size */
        transfer->size = 0;
    if (!transfer->size || sys(SYS_fcntl, transfer->file, F_GETFL) & O_DIRECT)
        return false;
    last.file = transfer->file;
    last.next = -1;
    last.size = status.st_size;
    return true;
}

static void count_as_done(struct transfer *transfer, size_t size)
{
    if (transfer->file_offset)
        last.next = *transfer->file_offset += (off_t)size;
    transfer->done += size;
}

size_t source_read_now(struct transfer *transfer, const struct iovec *parts, size_t count)
{
    off_t offset = transfer->file_offset ? *transfer->file_offset : -1;
    long got = sys(SYS_preadv2, transfer->file, parts, count, offset, 0, RWF_NOWAIT);

    /* tmpfs refuses that flag, but is memory like the program's own. Only its files have seals. */
    if (got == -EOPNOTSUPP && sys(SYS_fcntl, transfer->file, F_GET_SEALS) >= 0)
        got = sys(SYS_preadv2, transfer->file, parts, count, offset, 0, 0);
    if (got <= 0)
        return 0;
    count_as_done(transfer, (size_t)got);
    return (size_t)got;
}

void source_skip(struct transfer *transfer, size_t size)
{
    if (!transfer->file_offset)
        sys(SYS_lseek, transfer->file, size, SEEK_CUR);
    count_as_done(transfer, size);
}
