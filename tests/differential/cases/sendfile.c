/* sendfile: its offsets, short files and errors. */
#include <stdio.h>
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

static const struct named_value offset_forms[] = {{"offset", true}, {"position", false}};

/* If it is on a disk, only its first `cached` bytes are in memory. */
static int cold_file(size_t size, off_t cached)
{
    int file = MUST(open(P_tmpdir, O_TMPFILE | O_RDWR, 0600));

    REQUIRE(pwrite(file, outgoing(near), size, 0) == (ssize_t)size);
    MUST(fdatasync(file));
    posix_fadvise(file, cached, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    return file;
}

static void take_a_large_file(struct end *end)
{
    take(end, 3 * MIB);
}

CASE_FOR_EACH(a_file_that_is_partly_cached_is_sent_whole, STAYS_FAST | THREADED, offset_forms)
{
    off_t offset = 0;
    int file = cold_file(3 * MIB, 100 * KIB);
    struct task *reader = start(far, take_a_large_file);

    SENT(near, sendfile(near->fd, file, each->value ? &offset : NULL, 4 * MIB));
    see_positions(file, offset);
    finish(reader);
}

static void send_nothing(void)
{
    int file = file_holding("abc", 3);

    SEE(sendfile(near->fd, file, NULL, 0));
    SEE(sendfile(near->fd, file, &(off_t){3}, 10));
    SEE(sendfile(near->fd, file, &(off_t){MIB}, 10));
    MUST(lseek(file, 0, SEEK_END));
    SEE(sendfile(near->fd, file, NULL, 10));
    MUST(ftruncate(file, 0));
    SEE(sendfile(near->fd, file, &(off_t){0}, 10));
    SEE(sendfile(file, near->fd, NULL, 0));
}

CASE(sending_nothing_changes_nothing, STAYS_FAST)
{
    send_nothing();
    see_events(far);
}

CASE(sending_nothing_needs_no_room_and_no_open_stream, PLAIN)
{
    fill(near);
    set_nonblocking(near, true);
    send_nothing();
    shut(near, SHUT_WR);
    send_nothing();
    note("%d SIGPIPE", signals_caught(SIGPIPE));
}

static void see_text(struct end *end)
{
    char text[sizeof "Linux\n"] = "";

    SEE(recv(end->fd, text, sizeof text - 1, MSG_WAITALL));
    note("%.5s", text);
}

CASE(a_file_with_no_size_is_sent_to_its_end, STAYS_FAST)
{
    int file = MUST(open("/proc/sys/kernel/ostype", O_RDONLY));

    SEE(sendfile(near->fd, file, NULL, 2));
    SEE(sendfile(near->fd, file, NULL, 100));
    SEE(sendfile(near->fd, file, NULL, 100));
    at(far, see_text);
}
