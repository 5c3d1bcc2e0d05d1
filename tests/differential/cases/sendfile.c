/* sendfile: its offsets, short files and errors. */
#include <sys/sendfile.h>

#include "rig/rig.h"

/* A file whose bytes from `skipped` on are the next `size` that near is to send. */
static int file_to_send(size_t skipped, size_t size)
{
    int file = file_holding("", 0);

    REQUIRE(pwrite(file, outgoing(near), size, (off_t)skipped) == (ssize_t)size);
    return file;
}

static void see_positions(int file, off_t offset)
{
    note("the offset is %ld and the file is at %ld", (long)offset, (long)lseek(file, 0, SEEK_CUR));
}

CASE(an_offset_moves_instead_of_the_file, STAYS_FAST)
{
    off_t offset = 5000;
    int file = file_to_send(offset, 20000);

    SENT(near, sendfile(near->fd, file, &offset, 777));
    see_positions(file, offset);
    SENT(near, sendfile64(near->fd, file, &offset, 10000));
    see_positions(file, offset);
    take_unread(far);
}

CASE(without_an_offset_the_file_moves, STAYS_FAST)
{
    int file = file_to_send(123, 20000);

    MUST(lseek(file, 123, SEEK_SET));
    SENT(near, sendfile(near->fd, file, NULL, 777));
    SENT(near, sendfile(near->fd, file, NULL, 10000));
    see_positions(file, 0);
    take_unread(far);
}

CASE(a_short_file_gives_a_short_count, STAYS_FAST)
{
    off_t offset = 0;
    int file = file_to_send(0, 1000);

    SENT(near, sendfile(near->fd, file, &offset, 1 * MIB));
    SENT(near, sendfile(near->fd, file, &offset, 1 * MIB));
    see_positions(file, offset);
    offset = 5000;
    SENT(near, sendfile(near->fd, file, &offset, 10));
    see_positions(file, offset);
    take_unread(far);
    see_events(far);
}

CASE(offsets_have_64_bits, STAYS_FAST)
{
    off_t offset = (off_t)5 << 30;
    int file = file_to_send(offset, 1000);

    SENT(near, sendfile(near->fd, file, &offset, 2000));
    see_positions(file, offset);
    take_unread(far);
}

CASE(headers_and_files_stay_in_order, STAYS_FAST)
{
    for (int i = 0; i < 5; i++) {
        put(near, 21);
        SENT(near, sendfile(near->fd, file_to_send(0, 5000), NULL, 5000));
    }
    take_unread(far);
}

CASE(a_partial_count_matches_the_offset, PLAIN)
{
    off_t offset = 0;
    int file = file_to_send(0, FLOOD_SIZE);
    long size;

    set_nonblocking(near, true);
    while ((size = sendfile(near->fd, file, &offset, FLOOD_SIZE)) > 0)
        near->sent += size;
    see("the last of many calls", size);
    note("the offset is what was sent: %d", (uint64_t)offset == unread(far));
    take_unread(far);
}

CASE(a_file_outlives_its_descriptor_and_the_socket, NO_LEAKS)
{
    int file = file_to_send(0, 500 * KIB);

    SENT(near, sendfile(near->fd, file, NULL, 500 * KIB));
    close(file);
    hang_up(near);
    take_to_the_end(far);
}

CASE(bad_sources_are_refused, PLAIN)
{
    int file = file_to_send(0, 1000);
    int pipe_ends[2];

    MUST(pipe(pipe_ends));
    MUST(write(pipe_ends[1], "x", 1));
    SENT(near, sendfile(near->fd, -1, NULL, 10));
    SENT(near, sendfile(near->fd, pipe_ends[1], NULL, 10));
    SENT(near, sendfile(near->fd, pipe_ends[0], &(off_t){0}, 10));
    SENT(near, sendfile(near->fd, pipe_ends[0], NULL, 10));
    SENT(near, sendfile(near->fd, MUST(open("/", O_RDONLY)), NULL, 10));
    SENT(near, sendfile(near->fd, file, &(off_t){-1}, 10));
    converse();
}
