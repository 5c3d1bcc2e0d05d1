#include "peer/control.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#include "memory/containers.h"
#include "peer/discovery.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"
#include "util/clock.h"

enum {
    QUEUE_MAX = 1 << 17, /* frames for a peer that has stopped reading */
    SENT_AT_ONCE = 64,
    RECEIVED_AT_ONCE = 64,
    ACKNOWLEDGED_AT_ONCE = 32,
    /* Both ends must learn of a cut before they can mend it. */
    KEEPALIVE_IDLE_SECONDS = 10,
    KEEPALIVE_INTERVAL_SECONDS = 3,
};

struct outgoing {
    struct outgoing *prev, *next;
    struct own_fd passed;
    size_t size;
    struct record record;
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static PER_PROCESS _Atomic size_t queued_in_all;

static void on_ready(struct own_fd *socket);

bool peers_flushed(void)
{
    return !queued_in_all;
}

static void drop_first(struct control_channel *channel)
{
    struct outgoing *first = channel->queue;

    DL_DELETE(channel->queue, first);
    own_close(&first->passed);
    heap_delete(first);
    channel->first_sent = 0;
    channel->queued--;
    queued_in_all--;
}

/* If the descriptor cannot go, the frame goes without, and the peer gives up only what needed it.
 */
static long transmit(const struct control_channel *channel, struct iovec *parts, size_t count,
                     int fd)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    union rights rights = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};

    if (fd >= 0) {
        memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
        message.msg_control = &rights;
        message.msg_controllen = sizeof rights;
    }

    long sent = sys(SYS_sendmsg, own_fd(&channel->socket), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent != -ETOOMANYREFS)
        return sent;
    message.msg_controllen = 0;
    return sys(SYS_sendmsg, own_fd(&channel->socket), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The peer would take a closed channel for our death, so the streams must be cut first. */
static void lose_frames(struct control_channel *channel)
{
    task_schedule(&channel->task, DELAY_NONE);
}

static bool has_ended_socket(long error)
{
    return error == -EPIPE || error == -ECONNRESET || error == -ECONNREFUSED ||
           error == -ECONNABORTED || error == -ETIMEDOUT || error == -EHOSTUNREACH ||
           error == -ENETUNREACH;
}

static void fail_to_send(struct control_channel *channel, long error)
{
    /* The reading side finds the end, after the frames that came before it. */
    channel->shut = true;
    channel->error = error;
    if (!has_ended_socket(error))
        lose_frames(channel);
    while (channel->queue)
        drop_first(channel);
}

/* A frame that carries a descriptor goes alone, so that the reader can tell whose it is. */
static void flush(struct control_channel *channel)
{
    while (channel->queue) {
        struct iovec parts[SENT_AT_ONCE];
        int fd = own_fd(&channel->queue->passed);
        size_t count = 0;

        for (struct outgoing *next = channel->queue; next && count < SENT_AT_ONCE;
             next = next->next) {
            size_t skip = count ? 0 : channel->first_sent;

            if (count && (fd >= 0 || own_is_open(&next->passed)))
                break;
            parts[count++] = (struct iovec){(char *)&next->record + skip, next->size - skip};
        }

        long sent = transmit(channel, parts, count, fd);
        if (sent == -EAGAIN)
            break;
        if (sent < 0)
            fail_to_send(channel, sent);
        for (size_t i = 0; sent > 0; sent -= (long)parts[i++].iov_len) {
            if ((size_t)sent >= parts[i].iov_len)
                drop_first(channel);
            else
                channel->first_sent += (size_t)sent;
        }
    }
    service_watch(&channel->socket, EPOLLIN | (channel->queue ? EPOLLOUT : 0), on_ready);
}

static void enqueue(struct control_channel *channel, const struct record *record, size_t size,
                    size_t sent, int fd)
{
    struct outgoing *outgoing = channel->queued < QUEUE_MAX ? heap_new(struct outgoing) : NULL;

    if (!outgoing) {
        channel->shut = true;
        lose_frames(channel);
        return;
    }
    if (fd >= 0)
        own_duplicate(&outgoing->passed, fd);
    outgoing->record = *record;
    outgoing->size = size;
    if (!channel->queue)
        channel->first_sent = sent;
    DL_APPEND(channel->queue, outgoing);
    channel->queued++;
    queued_in_all++;
    service_watch(&channel->socket, EPOLLIN | EPOLLOUT, on_ready);
}

static void send_bytes(struct control_channel *channel, struct record *record, size_t size, int fd)
{
    if (channel->shut)
        return;

    long sent = channel->queue ? -EAGAIN : transmit(channel, &(struct iovec){record, size}, 1, fd);
    if (sent < 0 && sent != -EAGAIN)
        fail_to_send(channel, sent);
    else if (sent < (long)size)
        enqueue(channel, record, size, sent > 0 ? (size_t)sent : 0, sent > 0 ? -1 : fd);
}

static size_t record_size(const struct control_channel *channel)
{
    return channel->sealed ? sizeof(struct record) : sizeof(struct frame);
}

static void send_frame(struct control_channel *channel, const struct frame *frame, int fd)
{
    struct record record = {0};

    memcpy(&record.frame, frame, sizeof *frame);
    if (channel->sealed)
        seal_record(&channel->outgoing, &record);
    send_bytes(channel, &record, record_size(channel), fd);
}

static void send_uncounted(struct control_channel *channel, const struct frame *frame)
{
    lock_take(&channel->lock);
    send_frame(channel, frame, -1);
    lock_release(&channel->lock);
}

void control_send(struct control_channel *channel, const struct frame *frame, int fd)
{
    lock_take(&channel->lock);
    if (channel->sealed && (own_is_open(&channel->socket) || channel->holding))
        history_add(&channel->history, frame);
    if (!channel->holding)
        send_frame(channel, frame, fd);
    lock_release(&channel->lock);
}

static void open_channel(struct control_channel *channel)
{
    channel->stage = CONTROL_OPEN;
    channel->client->opened(channel, channel->identity);
}

static enum reason take_greeting(struct control_channel *channel, const struct greeting *greeting)
{
    if (memcmp(greeting->magic, GREETING_MAGIC, MAGIC_SIZE) != 0)
        return REASON_AUTH;
    if (greeting->version != PROTOCOL_VERSION)
        return REASON_VERSION;
    channel->identity = greeting->identity;
    channel->features &= greeting->features;
    if (!channel->sealed) {
        open_channel(channel);
        return REASON_NONE;
    }

    const struct greeting *diallers = channel->dialled ? &channel->greeting : greeting;
    const struct greeting *listeners = channel->dialled ? greeting : &channel->greeting;
    struct tuple tuple = channel->dialled ? channel->tuple : tuple_reversed(&channel->tuple);
    seal_derive(&channel->outgoing, channel->dialled, diallers, listeners, &tuple);
    seal_derive(&channel->incoming, !channel->dialled, diallers, listeners, &tuple);
    channel->stage = CONTROL_PROVING;
    memcpy(&channel->name, diallers->nonce, sizeof channel->name);
    channel->name |= 1;
    send_uncounted(channel, &(struct frame){.id = channel->succeeds});
    return REASON_NONE;
}

static void send_count(struct control_channel *channel)
{
    send_uncounted(channel, &(struct frame){.type = FRAME_RECEIVED, .id = channel->frames_taken});
}

static enum reason take_count(struct control_channel *channel, uint64_t count)
{
    struct frame_history *history = &channel->history;
    bool resumes = channel->stage == CONTROL_RESUMING;

    lock_take(&channel->lock);
    enum reason reason = count > history->end                ? REASON_PROTOCOL
                         : resumes && count < history->first ? REASON_NO_RESOURCES
                                                             : REASON_NONE;
    if (!reason)
        history_forget(history, count);
    if (!reason && resumes) {
        for (const struct sent_frame *sent = history->frames; sent; sent = sent->next)
            send_frame(channel, &sent->frame, -1);
        channel->holding = false;
    }
    lock_release(&channel->lock);
    if (!reason && resumes) {
        channel->stage = CONTROL_OPEN;
        channel->client->resumed(channel);
    }
    return reason;
}

static enum reason take_record(struct control_channel *channel, const char *bytes,
                               struct own_fd *passed)
{
    struct record record;

    if (channel->stage == CONTROL_GREETING) {
        struct greeting greeting;

        memcpy(&greeting, bytes, sizeof greeting);
        return take_greeting(channel, &greeting);
    }
    memcpy(&record, bytes, record_size(channel));
    if (channel->sealed && !seal_check_record(&channel->incoming, &record))
        return REASON_AUTH;
    if (channel->stage == CONTROL_PROVING) {
        if (!channel->dialled)
            channel->succeeds = record.frame.id;
        open_channel(channel);
        return REASON_NONE;
    }
    if (channel->sealed && record.frame.type == FRAME_RECEIVED)
        return take_count(channel, record.frame.id);
    if (channel->stage == CONTROL_RESUMING)
        return REASON_PROTOCOL;
    if (channel->sealed && ++channel->frames_taken % ACKNOWLEDGED_AT_ONCE == 0)
        send_count(channel);
    return channel->client->take_frame(channel, &record.frame, passed) ? REASON_NONE
                                                                       : REASON_PROTOCOL;
}

static size_t next_size(const struct control_channel *channel)
{
    return channel->stage == CONTROL_GREETING ? sizeof(struct greeting) : record_size(channel);
}

/* A read ends with the frame that carries a descriptor, if it has one. */
static enum reason take_records(struct control_channel *channel, const char *bytes, size_t left,
                                struct own_fd *passed)
{
    enum reason reason = REASON_NONE;

    while (!reason && channel->stage != CONTROL_CLOSED) {
        size_t size = next_size(channel);

        if (left < size) {
            memcpy(channel->partial, bytes, left);
            channel->received = left;
            break;
        }
        reason = take_record(channel, bytes, left == size ? passed : &(struct own_fd){0});
        bytes += size;
        left -= size;
    }
    return reason;
}

static void drop_socket(struct control_channel *channel)
{
    channel->shut = true;
    while (channel->queue)
        drop_first(channel);
    service_close(&channel->socket);
}

static void cut(struct control_channel *channel)
{
    lock_take(&channel->lock);
    /* If the socket still works, its FIN would tell the peer that we have gone. */
    sys(SYS_setsockopt, own_fd(&channel->socket), SOL_SOCKET, SO_LINGER,
        &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    drop_socket(channel);
    channel->holding = true;
    lock_release(&channel->lock);
    channel->stage = CONTROL_CUT;
    channel->received = 0;
    task_cancel(&channel->task);
}

static void take_end(struct control_channel *channel, long error)
{
    lock_take(&channel->lock);
    /* A send gives EPIPE for a reset that follows a FIN. */
    if (!error && channel->error != -EPIPE)
        error = channel->error;
    lock_release(&channel->lock);
    /* A FIN before it has resumed may be from a successor that the peer has given up. */
    if (channel->stage == CONTROL_RESUMING ||
        (channel->stage == CONTROL_OPEN && channel->sealed && error)) {
        cut(channel);
        channel->client->cut(channel, error == -ECONNRESET || error == -ECONNABORTED);
    } else {
        channel->client->ended(channel, PEER_LOSS_EXITED, REASON_PEER_DIED);
    }
}

static void take_input(struct control_channel *channel)
{
    char buffer[RECEIVED_AT_ONCE * sizeof(struct record)];
    struct own_fd passed = {0};
    size_t kept = channel->received;
    /* What follows the proof may be for another channel. */
    size_t size =
        channel->sealed && channel->stage < CONTROL_OPEN ? next_size(channel) : sizeof buffer;

    memcpy(buffer, channel->partial, kept);

    long got = unix_receive(&channel->socket, buffer + kept, size - kept, &passed);
    if (got == -EAGAIN)
        return;
    if (got == -EBADMSG) {
        channel->client->ended(channel, PEER_LOSS_EXPELLED, REASON_PROTOCOL);
        return;
    }
    if (got <= 0) {
        take_end(channel, got);
        return;
    }

    enum reason reason = take_records(channel, buffer, kept + (size_t)got, &passed);
    own_close(&passed);
    if (reason == REASON_AUTH)
        counter_add(rejected, 1);
    if (reason)
        channel->client->ended(channel, PEER_LOSS_EXPELLED, reason);
}

static void on_ready(struct own_fd *socket)
{
    struct control_channel *channel = CONTAINER_OF(socket, struct control_channel, socket);

    lock_take(&channel->lock);
    flush(channel);
    lock_release(&channel->lock);
    take_input(channel);
}

static void give_up(struct task *task)
{
    struct control_channel *channel = CONTAINER_OF(task, struct control_channel, task);

    channel->client->ended(channel, PEER_LOSS_EXPELLED, REASON_NO_RESOURCES);
}

static void keep_alive(int fd)
{
    sys_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    sys_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    sys_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    sys_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    sys_set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_TIME / MILLISECONDS);
}

enum reason control_start(struct control_channel *channel)
{
    struct record record = {0};

    channel->task.run = give_up;
    channel->greeting = (struct greeting){
        .version = PROTOCOL_VERSION, .features = channel->features, .identity = process_identity()};
    memcpy(channel->greeting.magic, GREETING_MAGIC, MAGIC_SIZE);
    if (!sys_random(channel->greeting.nonce, sizeof channel->greeting.nonce) ||
        service_watch(&channel->socket, EPOLLIN, on_ready) < 0)
        return REASON_NO_RESOURCES;
    if (channel->sealed)
        keep_alive(own_fd(&channel->socket));
    else
        unix_allow_descriptors(&channel->socket);
    memcpy(&record, &channel->greeting, sizeof channel->greeting);
    lock_take(&channel->lock);
    send_bytes(channel, &record, sizeof channel->greeting, -1);
    lock_release(&channel->lock);
    return REASON_NONE;
}

void control_resume(struct control_channel *channel, struct control_channel *successor)
{
    cut(channel);
    service_watch(&successor->socket, 0, NULL);
    lock_take(&channel->lock);
    own_transfer(&channel->socket, &successor->socket);
    channel->outgoing = successor->outgoing;
    channel->error = 0;
    channel->shut = false;
    lock_release(&channel->lock);
    channel->incoming = successor->incoming;
    channel->stage = CONTROL_RESUMING;
    if (service_watch(&channel->socket, EPOLLIN, on_ready) == 0)
        send_count(channel);
    else
        cut(channel);
}

void control_close(struct control_channel *channel)
{
    lock_take(&channel->lock);
    drop_socket(channel);
    channel->holding = false;
    history_forget(&channel->history, channel->history.end);
    lock_release(&channel->lock);
    channel->stage = CONTROL_CLOSED;
    task_cancel(&channel->task);
}
