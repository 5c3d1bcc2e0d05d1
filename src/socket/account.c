#include "socket/account.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/counters_file.h"
#include "runtime/open_files.h"
#include "runtime/signals.h"
#include "socket/kernel.h"
#include "socket/publish.h"
#include "stats/record.h"

/* Within a host, an end that runs Shunt is found before this much has passed. */
#define AMPLE_BYTES (2 * MIB)

/* One end may make several calls for each of the other's, and so qualify that much sooner. */
enum { AMPLE_CALLS_FACTOR = 8 };

static PER_PROCESS _Atomic bool has_counted_any;

static bool is_counted(const struct socket *socket)
{
    return socket->record != &socket->private_record;
}

bool account_learn_addresses(struct socket *socket)
{
    struct tuple tuple;

    if (!socket->record->tuple.local.port && kernel_tuple(socket_fd(socket), &tuple))
        socket->record->tuple = tuple;
    return socket->record->tuple.local.port;
}

void account_log(struct socket *socket, enum log_level level, const char *format, ...)
{
    char local[ENDPOINT_TEXT_SIZE];
    char remote[ENDPOINT_TEXT_SIZE];
    char text[256];
    va_list arguments;

    if (settings.log < level)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    bool is_connected = account_learn_addresses(socket);
    log_write(level, "%s to %s %s",
              is_connected ? endpoint_text(&socket->record->tuple.local, local) : "a socket",
              endpoint_text(&socket->record->tuple.remote, remote), text);
}

void account_open(struct socket *socket, const struct sockaddr *remote)
{
    struct connection_record *record = is_counted(socket) ? NULL : counters_open_record();

    if (!record)
        return;
    if (unlikely(settings.log >= LOG_LEVEL_DEBUG) && !signal_handler_is_running())
        log_prepare();
    store_relaxed(&has_counted_any, true);
    socket->record = record;
    record->fd = socket->descriptor.fd;
    record->flags = socket->connector ? 0 : RECORD_ACCEPTED;
    if (remote)
        endpoint_from_sockaddr(&record->tuple.remote, remote);
}

enum reason account_explain(enum reason reason)
{
    return reason == REASON_UNSEEN_IO && open_files_have_ring() ? REASON_IO_URING : reason;
}

static void count_sending(struct socket *socket)
{
    struct sending_counts *before = &socket->sending;
    struct sending_counts now;

    if (socket->record->reason != REASON_ESTIMATE || tuple_is_within_host(&socket->record->tuple) ||
        !kernel_sending_counts(socket_fd(socket), &now))
        return;
    counter_add(network.segments, now.segments - before->segments);
    counter_add(network.retransmissions, now.retransmissions - before->retransmissions);
    counter_add(network.sending_ms, now.sending_ms - before->sending_ms);
    counter_add(network.limited_ms, (int32_t)(now.limited_ms - before->limited_ms));
    *before = now;
}

void account_note_ending(struct socket *socket)
{
    const struct byte_counts *bytes = &socket->record->bytes;

    count_sending(socket);
    if (tcp_bytes_of(bytes) || fast_bytes_of(bytes) || socket_was_forked(socket))
        return;
    if (socket->record->reason == REASON_SHORT && kernel_has_moved_bytes(socket))
        socket->record->reason = account_explain(REASON_UNSEEN_IO);
    /* A ring's accepts are not seen at all, so the listener stands for them. */
    if (socket->phase == PHASE_LISTENING && !has_counted_any && open_files_have_ring()) {
        account_open(socket, NULL);
        socket->record->reason = REASON_IO_URING;
    }
}

void account_close(struct socket *socket)
{
    const struct connection_record *record = socket->record;

    if (!is_counted(socket))
        return;
    if (settings.log >= LOG_LEVEL_DEBUG) {
        enum reason reason = record_as_pair(record).reason;

        account_log(socket, LOG_LEVEL_DEBUG,
                    "has ended, with %" PRIu64 " bytes on TCP and %" PRIu64 " off it: %s",
                    tcp_bytes_of(&record->bytes), fast_bytes_of(&record->bytes),
                    reason ? reason_name(reason) : "accelerated");
    }
    counters_close_record(socket->record);
    socket->record = &socket->private_record;
    socket->tcp_bytes_kept = 0;
    socket->sending = (struct sending_counts){0};
}

/* `replayed` is the process's count of all that has been moved so. */
static void move_to_tcp(uint64_t counts[COUNTERS_PATHS], uint64_t replayed[COUNTERS_PATHS],
                        enum shunt_path path, uint64_t size)
{
    size = min_u64(size, counts[path]);
    __atomic_fetch_add(&replayed[path], size, __ATOMIC_RELAXED);
    counts[path] -= size;
    counts[SHUNT_PATH_TCP] += size;
}

void account_sent_again(struct socket *socket, uint64_t size)
{
    counter_add(replayed_bytes, size);
    move_to_tcp(socket->record->bytes.sent, counters_header()->replayed.sent, socket->lane->path,
                size);
}

/* What the program reads from the window has come on TCP as well, if the peer's replay holds it. */
static void count_received_twice(struct socket *socket)
{
    uint64_t twice = connection_consumed_of_replay(&socket->connection);

    if (twice > socket->received_twice)
        move_to_tcp(socket->record->bytes.received, counters_header()->replayed.received,
                    socket->lane->path, twice - socket->received_twice);
    socket->received_twice = twice;
}

/* Silence means no Shunt only if the other end must have qualified, and searched at the same time.
 */
static enum reason judge_search(const struct socket *socket, enum reason reason)
{
    const struct connection *c = &socket->connection;

    if (reason == REASON_SEARCHING && c->discovery.bytes >= AMPLE_BYTES &&
        tuple_is_within_host(&socket->record->tuple))
        return REASON_NO_PEER;
    return reason == REASON_NO_PEER && c->discovery.bytes < LARGE_TRANSFER && !settings.wait_ms &&
                   c->discovery.calls / AMPLE_CALLS_FACTOR < settings.after
               ? REASON_SEARCHING
               : reason;
}

/* Bytes keep the reason that they travelled under, unless that was only a first guess. */
static void keep_bytes(struct socket *socket, enum reason next)
{
    enum reason last = socket->record->reason;

    if (last == REASON_NONE || reason_is_trouble(last))
        socket->tcp_bytes_kept = tcp_bytes_of(&socket->record->bytes);
    if (!socket->tcp_bytes_kept)
        return;
    counter_add(tcp_bytes_corrections[last ? last : REASON_UPGRADING], socket->tcp_bytes_kept);
    counter_add(tcp_bytes_corrections[next ? next : REASON_UPGRADING], -socket->tcp_bytes_kept);
}

void account_update(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    struct connection_record *record = socket->record;
    enum reason reason = judge_search(socket, connection_counted_reason(c));

    /* A search for a ring is slow, so each verdict gets only one. */
    if (reason != record->reason)
        reason = account_explain(reason);
    if (reason != record->reason && is_counted(socket))
        keep_bytes(socket, reason);
    if (unlikely(settings.log >= LOG_LEVEL_DEBUG) && reason && reason != record->reason &&
        is_counted(socket))
        account_log(socket, LOG_LEVEL_DEBUG, "is on TCP: %s (%s)", reason_name(reason),
                    reason_meaning(reason));
    record->reason = reason;
    record->send_path = c->send.state == SEND_FAST ? socket->lane->path : SHUNT_PATH_TCP;
    record->receive_path = connection_receives_fast(c) ? socket->lane->path : SHUNT_PATH_TCP;
    if (socket->lane)
        count_received_twice(socket);
    socket_publish_window(socket);
}

/* Only the service thread lists the attached subnets, so this takes the usual size of one. */
static bool looks_attached(const struct tuple *tuple)
{
    struct subnet subnet = {.bits = endpoint_is_v4(&tuple->local) ? V4_PREFIX_BITS + 24 : 64};

    memcpy(subnet.address, tuple->local.address, sizeof subnet.address);
    return endpoint_is_loopback(&tuple->remote) || subnet_contains(&subnet, &tuple->remote);
}

enum reason account_estimate(struct socket *socket)
{
    const struct tuple *tuple = &socket->record->tuple;

    if (!account_learn_addresses(socket))
        return REASON_SHORT;
    count_sending(socket);
    if (!rules_permit(&settings.allow, &settings.deny, tuple, program_invocation_short_name))
        return REASON_RULE;
    return looks_attached(tuple) || settings_allow_routing_to(&tuple->remote) ? REASON_ESTIMATE
                                                                              : REASON_NOT_ATTACHED;
}
