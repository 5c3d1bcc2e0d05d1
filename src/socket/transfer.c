#include "socket/transfer.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include "runtime/real.h"

/* The kernel moves no more in one call. */
#define TRANSFER_MAX ((size_t)0x7ffff000)

enum { SLICE_PARTS = 32 };

struct slice {
    struct msghdr message;
    struct iovec parts[SLICE_PARTS];
};

bool transfer_measure(struct transfer *transfer)
{
    if (transfer->part_count > IOV_MAX || (transfer->part_count && !transfer->parts))
        return false;
    for (size_t i = 0; i < transfer->part_count; i++) {
        if (transfer->parts[i].iov_len > SSIZE_MAX)
            return false;
        transfer->size += min_u64(transfer->parts[i].iov_len, TRANSFER_MAX);
    }
    transfer->size = min_u64(transfer->size, TRANSFER_MAX);
    return true;
}

void transfer_advance(struct transfer *transfer, size_t size)
{
    if (transfer->from_file) {
        transfer->done += size;
        return;
    }
    while (size) {
        size_t length = 0;

        transfer_next(transfer, &length);
        length = min_u64(length, size);
        transfer_step(transfer, length);
        size -= length;
    }
}

static void cut_slice(const struct transfer *transfer, size_t *limit, struct slice *slice)
{
    struct transfer cursor = *transfer;

    slice->message = transfer->message ? *transfer->message : (struct msghdr){0};
    if (!transfer->done && *limit >= transfer->size) {
        slice->message.msg_iov = (struct iovec *)transfer->parts;
        slice->message.msg_iovlen = transfer->part_count;
        *limit = transfer->size;
        return;
    }

    size_t count = 0;
    cursor.size = transfer->done + min_u64(*limit, transfer_left(transfer));
    for (; count < SLICE_PARTS && transfer_left(&cursor); count++) {
        slice->parts[count].iov_base = transfer_next(&cursor, &slice->parts[count].iov_len);
        transfer_step(&cursor, slice->parts[count].iov_len);
    }
    slice->message.msg_iov = slice->parts;
    slice->message.msg_iovlen = count;
    *limit = cursor.done - transfer->done;
}

/* Each form keeps its own system call, since a sandbox may allow only that. */
long transfer_send_on_tcp(const struct transfer *transfer, size_t *limit)
{
    int fd = transfer->fd;
    /* Once some bytes are sent, a broken connection gives their count and no signal. */
    int flags = transfer->flags | (transfer->done ? MSG_NOSIGNAL : 0);
    struct slice slice;

    if (transfer->from_file) {
        *limit = min_u64(*limit, transfer_left(transfer));
        return LIBC(sendfile, fd, transfer->file, transfer->file_offset, *limit);
    }
    cut_slice(transfer, limit, &slice);

    const struct iovec *parts = slice.message.msg_iov;
    bool single = slice.message.msg_iovlen == 1 && parts && !transfer->message;
    if (transfer->as_file && !flags)
        return single ? LIBC(write, fd, parts->iov_base, parts->iov_len)
                      : LIBC(writev, fd, parts, (int)slice.message.msg_iovlen);
    return single ? LIBC(send, fd, parts->iov_base, parts->iov_len, flags)
                  : LIBC(sendmsg, fd, &slice.message, flags);
}

static long finish_message(const struct transfer *transfer, const struct slice *slice, long result)
{
    if (transfer->message && result >= 0) {
        transfer->message->msg_namelen = slice->message.msg_namelen;
        transfer->message->msg_controllen = slice->message.msg_controllen;
        transfer->message->msg_flags = slice->message.msg_flags;
    }
    return result;
}

long transfer_receive_on_tcp(const struct transfer *transfer, size_t *limit)
{
    int fd = transfer->fd;
    struct slice slice;

    cut_slice(transfer, limit, &slice);

    const struct iovec *parts = slice.message.msg_iov;
    bool single = slice.message.msg_iovlen == 1 && parts && !transfer->message;
    if (transfer->as_file && !transfer->flags)
        return single ? LIBC(read, fd, parts->iov_base, parts->iov_len)
                      : LIBC(readv, fd, parts, (int)slice.message.msg_iovlen);
    if (single)
        return LIBC(recv, fd, parts->iov_base, parts->iov_len, transfer->flags);
    return finish_message(transfer, &slice, LIBC(recvmsg, fd, &slice.message, transfer->flags));
}

long transfer_receive_now(const struct transfer *transfer, int fd, size_t limit)
{
    struct slice slice;

    cut_slice(transfer, &limit, &slice);
    return sys(SYS_recvmsg, fd, &slice.message,
               (transfer->flags & (MSG_PEEK | MSG_TRUNC)) | MSG_DONTWAIT);
}
