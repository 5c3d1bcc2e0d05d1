#include "rig/actions.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "rig/kernel.h"
#include "rig/pattern.h"
#include "rig/run.h"
#include "rig/trace.h"

enum { CHUNK = 64 * 1024, SMALL = 100 };

static _Atomic int caught[NSIG];

char *outgoing(const struct end *end)
{
    return pattern_at(end->origin + end->sent);
}

uint64_t unread(const struct end *end)
{
    return end->peer->sent - end->received;
}

void accept_incoming(struct end *end, const void *bytes, size_t size)
{
    if (memcmp(bytes, pattern_at(end->peer->origin + end->received), size) != 0)
        fail("%s: the %zu bytes at offset %llu are not those sent", end->name, size,
             (unsigned long long)end->received);
    end->received += size;
}

long see_sent(struct end *end, const char *call, long result)
{
    note("%s: %s = %s%s", end->name, call, result_text(result).text,
         signals_caught(SIGPIPE) ? ", with SIGPIPE" : "");
    end->sent += MAX(result, 0);
    return result;
}

long see_peeked(struct end *end, const void *bytes, const char *call, long result)
{
    if (result > 0)
        note("%s: %s = %ld, checksum %08x", end->name, call, result, checksum(bytes, result));
    else
        note("%s: %s = %s", end->name, call, result_text(result).text);
    return result;
}

long see_received(struct end *end, const void *bytes, const char *call, long result)
{
    if (see_peeked(end, bytes, call, result) > 0)
        accept_incoming(end, bytes, result);
    return result;
}

void put(struct end *end, long size)
{
    if (delegated_with(end, put, size))
        return;
    REQUIRE(SENT(end, send(end->fd, outgoing(end), size, 0)) == size);
}

void deliver(struct end *end, long size)
{
    put(end, size);
    await_arrival(end->peer);
}

void try_send(struct end *end, long flags)
{
    if (delegated_with(end, try_send, flags))
        return;
    SENT(end, send(end->fd, outgoing(end), SMALL, (int)flags));
}

static long send_while_accepted(struct end *end, int flags)
{
    long result;

    while ((result = send(end->fd, outgoing(end), CHUNK, flags)) > 0)
        end->sent += result;
    return result;
}

void fill(struct end *end)
{
    struct pollfd writable = {end->fd, POLLOUT, 0};

    if (delegated(end, fill))
        return;
    do
        REQUIRE(send_while_accepted(end, MSG_DONTWAIT) < 0 && errno == EAGAIN);
    while (MUST(poll(&writable, 1, quiet_ms())));
    note("%s: sent until EAGAIN", end->name);
}

void flood(struct end *end)
{
    put(end, FLOOD_SIZE);
}

void send_until_error(struct end *end)
{
    if (delegated(end, send_until_error))
        return;
    see_sent(end, "the last of many sends", send_while_accepted(end, 0));
}

/* Returns the last call's result. */
static long receive_up_to(struct end *end, uint64_t size)
{
    char bytes[CHUNK];
    long result = 1;

    while (size > 0 && (result = recv(end->fd, bytes, MIN(size, sizeof bytes), 0)) > 0) {
        accept_incoming(end, bytes, result);
        size -= result;
    }
    return result;
}

static void receive_exactly(struct end *end, uint64_t size)
{
    long result = receive_up_to(end, size);

    if (result <= 0)
        fail("%s: recv = %s with bytes still due", end->name, result_text(result).text);
}

void take(struct end *end, long size)
{
    if (delegated_with(end, take, size))
        return;
    receive_exactly(end, size);
    note("%s: read %ld bytes as sent", end->name, size);
}

void take_unread(struct end *end)
{
    if (delegated(end, take_unread))
        return;
    receive_exactly(end, unread(end));
    note("%s: read all that was sent", end->name);
}

void take_flood(struct end *end)
{
    take(end, FLOOD_SIZE);
}

void take_to_the_end(struct end *end)
{
    if (delegated(end, take_to_the_end))
        return;
    long result = receive_up_to(end, UINT64_MAX);
    note("%s: read %s that was sent, then recv = %s", end->name, unread(end) ? "not all" : "all",
         result_text(result).text);
}

void take_what_is_left(struct end *end)
{
    if (delegated(end, take_what_is_left))
        return;
    note("%s: read what was left, then recv = %s", end->name,
         result_text(receive_up_to(end, UINT64_MAX)).text);
}

void take_exactly_or_loudly(struct end *end)
{
    if (delegated(end, take_exactly_or_loudly))
        return;
    long result = receive_up_to(end, UINT64_MAX);
    REQUIRE(result == 0 ? unread(end) == 0 : errno == ECONNRESET);
    note("%s: read all that was sent, or was told otherwise", end->name);
}

void try_receive(struct end *end, long flags)
{
    char bytes[CHUNK];

    if (delegated_with(end, try_receive, flags))
        return;
    RECEIVED(end, bytes, recv(end->fd, bytes, sizeof bytes, (int)flags));
}

void receive_blocking(struct end *end)
{
    try_receive(end, 0);
}

void converse(void)
{
    deliver(near, 300);
    take_unread(far);
    deliver(far, 500);
    take_unread(near);
}

void leave_data_both_ways(struct end *end)
{
    deliver(end->peer, 5000);
    take(end, 1000);
    put(end, 300);
}

static void measure_readable_bytes(struct end *end)
{
    MUST(ioctl(end->fd, FIONREAD, &end->answer));
}

uint64_t readable_bytes(struct end *end)
{
    at(end, measure_readable_bytes);
    return end->answer;
}

void await_arrival(struct end *end)
{
    if (delegated(end, await_arrival))
        return;
    AWAIT(readable_bytes(end) == unread(end));
}

static unsigned poll_end(const struct end *end, long events, int timeout)
{
    struct pollfd entry = {end->fd, (short)events, 0};

    MUST(poll(&entry, 1, timeout));
    return entry.revents;
}

void await_events(struct end *end, long events)
{
    if (delegated_with(end, await_events, events))
        return;
    AWAIT((poll_end(end, events, LONG_WAIT_MS) & events) == events);
    /* poll takes no lock and can see a segment half processed. This waits for the rest. */
    kernel_view(end->fd);
}

void await_state(struct end *end, long state)
{
    if (delegated_with(end, await_state, state))
        return;
    AWAIT(kernel_view(end->fd).state == state);
}

void see_events(struct end *end)
{
    if (delegated(end, see_events))
        return;
    note("%s: poll gives %s", end->name, events_text(poll_end(end, ALL_EVENTS, 0)).text);
}

void see_readable_bytes(struct end *end)
{
    if (delegated(end, see_readable_bytes))
        return;
    note("%s: FIONREAD gives %ld", end->name, (long)readable_bytes(end));
}

void see_socket_error(struct end *end)
{
    int error;

    if (delegated(end, see_socket_error))
        return;
    MUST(getsockopt(end->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    note("%s: SO_ERROR gives %s", end->name, error_name(error));
}

void shut(struct end *end, long how)
{
    static const char *const names[] = {"SHUT_RD", "SHUT_WR", "SHUT_RDWR"};

    if (delegated_with(end, shut, how))
        return;
    note("%s: shutdown(%s) = %s", end->name, names[how],
         result_text(shutdown(end->fd, (int)how)).text);
}

void hang_up(struct end *end)
{
    if (delegated(end, hang_up))
        return;
    note("%s: close = %s", end->name, result_text(close(end->fd)).text);
    end->fd = -1;
}

void reset(struct end *end)
{
    set_linger(end, 0);
    hang_up(end);
}

void force_hand_back(struct end *end)
{
    if (delegated(end, force_hand_back))
        return;
    FILE *stream = fdopen(MUST(dup(end->fd)), "r+");
    REQUIRE(stream);
    note("%s: fclose of a duplicate = %d", end->name, fclose(stream));
}

void set_linger(struct end *end, long seconds)
{
    struct linger linger = {true, (int)seconds};

    if (delegated_with(end, set_linger, seconds))
        return;
    MUST(setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
    note("%s: SO_LINGER set to %ld s", end->name, seconds);
}

void set_nonblocking(struct end *end, long on)
{
    if (delegated_with(end, set_nonblocking, on))
        return;
    MUST(fcntl(end->fd, F_SETFL, on ? O_NONBLOCK : 0));
    note("%s: O_NONBLOCK %s", end->name, on ? "set" : "cleared");
}

void set_option(int fd, int level, int option, int value)
{
    MUST(setsockopt(fd, level, option, &value, sizeof value));
}

void see_option(int fd, int level, int option)
{
    int value;

    MUST(getsockopt(fd, level, option, &value, &(socklen_t){sizeof value}));
    note("option %d at level %d is %d", option, level, value);
}

void set_timeout(int fd, int option, long ms)
{
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};

    MUST(setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout));
}

static void count_signal(int number)
{
    caught[number]++;
}

void catch_signal(int number, int flags)
{
    MUST(sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = flags},
                   NULL));
}

int signals_caught(int number)
{
    return atomic_exchange(&caught[number], 0);
}
