/* A block, as a DataNode sends it and as HDFS's client reads it. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <sys/sendfile.h>

#include "traffic.h"

/* Larger than the processor's caches, as a block is. */
enum { FILE_SIZE = 128 << 20 };

static int file;

void prepare_packets(void)
{
    file = make_file(FILE_SIZE);
}

void send_packet(int fd, uint64_t number, bool is_last)
{
    char header[PACKET_HEADER] = {is_last ? STREAM_END : 0};
    off_t offset =
        (off_t)((number + (uint64_t)fd * 61) % (FILE_SIZE / options.size) * options.size);

    send_all(fd, header, sizeof header);
    for (off_t end = offset + (off_t)options.size; offset < end;) {
        await_events(fd, POLLOUT);
        if (sendfile(fd, file, &offset, (size_t)(end - offset)) < 0 && errno != EAGAIN)
            err(1, "sendfile");
    }
}

bool serve_packet(int fd, char *buffer)
{
    char header[PACKET_HEADER];

    if (!receive_all(fd, header, sizeof header) || !receive_all(fd, buffer, options.size))
        return false;
    if (header[0] == STREAM_END)
        send_all(fd, header, 1);
    return true;
}
