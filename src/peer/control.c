#include "peer/control.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "peer/control_output.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"
#include "util/clock.h"

enum {
    INPUT_MAX = 64 * sizeof(struct record),
    POLLED_MAX = 16 * sizeof(struct record),
    ACKNOWLEDGED_AT_ONCE = 32,
    /* Both ends must learn of a cut before they can mend it. */
    KEEPALIVE_IDLE_SECONDS = 10,
    KEEPALIVE_INTERVAL_SECONDS = 3,
};

static void open_channel(struct control_channel *channel)
{
    /* Nobody is in between, so a neighbour's frames need no seal. */
    if (channel->to_neighbour) {
        channel->sealed = false;
        unix_allow_descriptors(&channel->socket);
    }
    channel->stage = CONTROL_OPEN;
    channel->client->opened(channel, channel->identity);
}

static void begin_proof(struct control_channel *channel)
{
    const struct keys *keys = &channel->request.keys;

    seal_derive(&channel->outgoing, keys, channel->digest, channel->dialled);
    seal_derive(&channel->incoming, keys, channel->digest, !channel->dialled);
    channel->stage = CONTROL_PROVING;
    control_send_uncounted(channel, &(struct frame){0});
}

static void take_keys(struct key_request *request)
{
    struct control_channel *channel = CONTAINER_OF(request, struct control_channel, request);
    enum reason reason = request->state;

    if (!reason && service_watch(&channel->socket, EPOLLIN, control_on_ready) < 0)
        reason = REASON_NO_RESOURCES;
    if (reason)
        channel->client->ended(channel, PEER_LOSS_EXPELLED, reason);
    else
        begin_proof(channel);
}

static struct subject subject_of(const struct control_channel *channel,
                                 const struct greeting *theirs)
{
    struct subject subject = subject_about(SUBJECT_CHANNEL, &channel->tuple);

    subject.greetings[!channel->dialled] = channel->greeting;
    subject.greetings[channel->dialled] = *theirs;
    /* The keys cover the file instead, so a relay cannot carry a proof from one file to another. */
    if (channel->to_neighbour) {
        subject.tuple = (struct tuple){0};
        memcpy(subject.tuple.local.address, &channel->file, sizeof channel->file);
    }
    return subject;
}

static enum reason find_keys(struct control_channel *channel, const struct subject *subject)
{
    if (!channel->succeeds)
        return keys_get(&channel->request, subject);

    const struct control_channel *predecessor = channel->client->predecessor(channel);
    if (predecessor)
        channel->request.keys = predecessor->request.keys;
    return predecessor ? REASON_NONE : REASON_PEER_DIED;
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

    struct subject subject = subject_of(channel, greeting);
    seal_digest(&subject, channel->digest);
    memcpy(&channel->name, subject.greetings[0].nonce, sizeof channel->name);
    channel->name |= 1;
    channel->succeeds = subject.greetings[0].succeeds;
    channel->needs_proofs = greeting->is_vouched || seal_is_vouched();

    enum reason reason = find_keys(channel, &subject);
    if (!reason)
        begin_proof(channel);
    if (reason != REASON_PENDING)
        return reason;
    channel->stage = CONTROL_AWAITING_KEYS;
    service_watch(&channel->socket, 0, NULL);
    return REASON_NONE;
}

static void send_count(struct control_channel *channel)
{
    control_send_uncounted(channel,
                           &(struct frame){.type = FRAME_RECEIVED, .id = channel->frames_taken});
}

static enum reason take_count(struct control_channel *channel, uint64_t count)
{
    struct sent_frames *history = &channel->history;
    bool resumes = channel->stage == CONTROL_RESUMING;

    lock_take(&channel->lock);
    enum reason reason = count > history->end                ? REASON_PROTOCOL
                         : resumes && count < history->first ? REASON_NO_RESOURCES
                                                             : REASON_NONE;
    if (!reason)
        sent_frames_forget(history, count);
    if (!reason && resumes) {
        for (const struct sent_frame *sent = history->frames; sent; sent = sent->next)
            control_send_frame(channel, &sent->frame, -1);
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
    memcpy(&record, bytes, control_record_size(channel));
    if (channel->sealed && !seal_check_record(&channel->incoming, &record))
        return REASON_AUTH;
    if (channel->stage == CONTROL_PROVING) {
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
    return channel->stage == CONTROL_GREETING ? sizeof(struct greeting)
                                              : control_record_size(channel);
}

/* To the thread that hands the last frame to its socket, no other is on its way. */
static THREAD_LOCAL bool is_taking_last;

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
        is_taking_last = left == size;
        reason = take_record(channel, bytes, left == size ? passed : &(struct own_fd){0});
        is_taking_last = false;
        bytes += size;
        left -= size;
    }
    return reason;
}

static void drop_socket(struct control_channel *channel)
{
    control_drop_output(channel);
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

static void read_records(struct control_channel *channel, size_t limit)
{
    char buffer[INPUT_MAX];
    struct own_fd passed = {0};
    size_t kept = channel->received;
    /* What follows the proof may be for another channel. */
    size_t size = channel->sealed && channel->stage < CONTROL_OPEN ? next_size(channel) : limit;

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

    /* The answers go together, so that they wake the peer once. */
    if (channel->stage == CONTROL_OPEN)
        control_cork(channel);

    enum reason reason = take_records(channel, buffer, kept + (size_t)got, &passed);
    control_uncork(channel);
    own_close(&passed);
    if (reason == REASON_AUTH)
        counter_add(rejected, 1);
    if (reason)
        channel->client->ended(channel, PEER_LOSS_EXPELLED, reason);
}

static void take_input(struct control_channel *channel, size_t limit)
{
    channel->is_taking = true;
    read_records(channel, limit);
    channel->is_taking = false;
}

bool control_has_input(struct control_channel *channel)
{
    lock_take(&channel->lock);
    bool is_readable = sys_poll_now(own_fd(&channel->socket)) & POLLIN;
    lock_release(&channel->lock);
    return is_readable || (channel->is_taking && !is_taking_last);
}

void control_on_ready(struct own_fd *socket)
{
    struct control_channel *channel = CONTAINER_OF(socket, struct control_channel, socket);

    lock_take(&channel->lock);
    control_flush(channel);
    lock_release(&channel->lock);
    if (channel->stage != CONTROL_AWAITING_KEYS)
        take_input(channel, INPUT_MAX);
}

void control_poll(struct control_channel *channel, bool (*wants)(const struct frame *frame))
{
    char buffer[POLLED_MAX];
    size_t each = control_record_size(channel);
    size_t wanted = 0;

    if (channel->stage != CONTROL_OPEN || channel->received)
        return;

    long got =
        sys(SYS_recvfrom, own_fd(&channel->socket), buffer, sizeof buffer, MSG_PEEK | MSG_DONTWAIT);
    for (struct frame frame; (long)(wanted + each) <= got; wanted += each) {
        memcpy(&frame, buffer + wanted, sizeof frame);
        if (!wants(&frame))
            break;
    }
    if (wanted)
        take_input(channel, wanted);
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
    channel->greeting = (struct greeting){.version = PROTOCOL_VERSION,
                                          .features = channel->features,
                                          .identity = process_identity(),
                                          .succeeds = channel->succeeds,
                                          .is_vouched = seal_is_vouched()};
    channel->request.answered = take_keys;
    memcpy(channel->greeting.magic, GREETING_MAGIC, MAGIC_SIZE);
    if (!sys_random(channel->greeting.nonce, sizeof channel->greeting.nonce) ||
        service_watch(&channel->socket, EPOLLIN, control_on_ready) < 0)
        return REASON_NO_RESOURCES;
    if (!channel->sealed)
        unix_allow_descriptors(&channel->socket);
    else if (!channel->to_neighbour)
        keep_alive(own_fd(&channel->socket));
    memcpy(&record, &channel->greeting, sizeof channel->greeting);
    lock_take(&channel->lock);
    control_send_bytes(channel, &record, sizeof channel->greeting, -1);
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
    if (service_watch(&channel->socket, EPOLLIN, control_on_ready) == 0)
        send_count(channel);
    else
        cut(channel);
}

void control_close(struct control_channel *channel)
{
    lock_take(&channel->lock);
    drop_socket(channel);
    channel->holding = false;
    sent_frames_forget(&channel->history, channel->history.end);
    lock_release(&channel->lock);
    channel->stage = CONTROL_CLOSED;
    keys_cancel(&channel->request);
    task_cancel(&channel->task);
}
