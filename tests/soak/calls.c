#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pattern.h"

enum { PARTS_MAX = 12 };

#define MAKE(outcome, function, ...)                                                               \
    do {                                                                                           \
        (outcome)->call = #function;                                                               \
        doing(#function, (outcome)->size);                                                         \
        (outcome)->result = function(__VA_ARGS__);                                                 \
        (outcome)->error = errno;                                                                  \
    } while (0)

static bool picks(struct flow *flow, enum ingredient call)
{
    return one_in(&flow->dice, 3) && flow->end->habits->calls & set_of(call);
}

static size_t pick_size(struct flow *flow)
{
    uint32_t size = one_in(&flow->dice, 2) ? flow->piece : between(&flow->dice, 1, flow->piece);

    return flow->reads_to_end ? size : smaller(size, flow->left);
}

/* Some parts are empty, and some are tiny. */
static struct msghdr split(struct dice *dice, const char *bytes, size_t size, struct iovec *parts)
{
    size_t count = between(dice, 1, PARTS_MAX);

    for (size_t i = 0; i < count; i++) {
        size_t length = i + 1 == count    ? size
                        : one_in(dice, 3) ? smaller(size, between(dice, 0, 3))
                                          : between(dice, 0, size / 2);

        parts[i] = (struct iovec){(char *)bytes, length};
        bytes += length;
        size -= length;
    }
    return (struct msghdr){.msg_iov = parts, .msg_iovlen = count};
}

/* The file is unbuffered, so its counts are the socket's. */
static void through_stdio(struct flow *flow, struct outcome *outcome, const char *source)
{
    if (flow->file_error) {
        *outcome = (struct outcome){"stdio", outcome->size, -1, .error = flow->file_error};
        flow->file_error = 0;
        return;
    }
    clearerr(flow->file);
    if (source)
        MAKE(outcome, fwrite, source, 1, outcome->size, flow->file);
    else
        MAKE(outcome, fread, flow->end->buffer, 1, outcome->size, flow->file);
    if (ferror(flow->file) && !outcome->result)
        outcome->result = -1;
    else if (ferror(flow->file) && outcome->error != EAGAIN && outcome->error != EINTR)
        flow->file_error = outcome->error;
}

static void from_file(struct flow *flow, struct outcome *outcome, off_t start)
{
    int file = MUST(open(board->pattern_path, O_RDONLY | O_CLOEXEC));
    bool has_offset = one_in(&flow->dice, 2);
    off_t offset = start;

    MUST(lseek(file, has_offset ? 0 : start, SEEK_SET));
    MAKE(outcome, sendfile, flow->end->fd, file, has_offset ? &offset : NULL, outcome->size);
    if (!has_offset)
        offset = lseek(file, 0, SEEK_CUR);
    if (offset - start != (outcome->result < 0 ? 0 : outcome->result))
        fail("sendfile gave %zd, and moved the offset by %ld", outcome->result, offset - start);
    close(file);
}

struct outcome call_send(struct flow *flow)
{
    const struct end *end = flow->end;
    unsigned stream = end_stream(end, end->side);
    const char *bytes = pattern_at(stream, end->own->sent);
    struct outcome outcome = {.size = pick_size(flow), .takes_all = true};
    bool has_flags = one_in(&flow->dice, 2);
    struct iovec parts[PARTS_MAX];

    if (flow->file) {
        through_stdio(flow, &outcome, bytes);
    } else if (picks(flow, WITH_SENDFILE)) {
        from_file(flow, &outcome, pattern_position(stream, end->own->sent));
    } else if (picks(flow, WITH_VECTORS)) {
        struct msghdr message = split(&flow->dice, bytes, outcome.size, parts);

        if (has_flags)
            MAKE(&outcome, sendmsg, end->fd, &message, MSG_NOSIGNAL);
        else
            MAKE(&outcome, writev, end->fd, parts, message.msg_iovlen);
    } else if (has_flags) {
        MAKE(&outcome, send, end->fd, bytes, outcome.size, MSG_NOSIGNAL);
    } else {
        MAKE(&outcome, write, end->fd, bytes, outcome.size);
    }
    return outcome;
}

struct outcome call_receive(struct flow *flow)
{
    const struct end *end = flow->end;
    struct outcome outcome = {.size = pick_size(flow)};
    struct iovec parts[PARTS_MAX];

    if (flow->file) {
        through_stdio(flow, &outcome, NULL);
        return outcome;
    }

    int flags = picks(flow, WITH_PEEKS) ? MSG_PEEK : picks(flow, WITH_WAITALL) ? MSG_WAITALL : 0;
    bool has_flags = one_in(&flow->dice, 2) || flags;

    outcome.is_peek = flags == MSG_PEEK;
    outcome.takes_all = flags == MSG_WAITALL;
    if (picks(flow, WITH_VECTORS)) {
        struct msghdr message = split(&flow->dice, end->buffer, outcome.size, parts);

        if (has_flags)
            MAKE(&outcome, recvmsg, end->fd, &message, flags);
        else
            MAKE(&outcome, readv, end->fd, parts, message.msg_iovlen);
    } else if (has_flags) {
        MAKE(&outcome, recv, end->fd, end->buffer, outcome.size, flags);
    } else {
        MAKE(&outcome, read, end->fd, end->buffer, outcome.size);
    }
    return outcome;
}
