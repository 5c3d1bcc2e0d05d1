/* Sending on a control channel. It never waits: what the socket does not take is queued. */
#include "peer/control_output.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "memory/containers.h"
#include "peer/discovery.h"
#include "runtime/real.h"

enum {
    QUEUE_MAX = 1 << 17, /* frames for a peer that has stopped reading */
    SENT_AT_ONCE = 64,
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
    control_drop_output(channel);
    channel->error = error;
    if (!has_ended_socket(error))
        lose_frames(channel);
}

/* A frame that carries a descriptor goes alone, so that the reader can tell whose it is. */
void control_flush(struct control_channel *channel)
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
    service_watch(&channel->socket, EPOLLIN | (channel->queue ? EPOLLOUT : 0), control_on_ready);
}

static bool enqueue(struct control_channel *channel, const struct record *record, size_t size,
                    size_t sent, int fd)
{
    struct outgoing *outgoing = channel->queued < QUEUE_MAX ? heap_new(struct outgoing) : NULL;

    if (!outgoing)
        return false;
    if (fd >= 0)
        own_duplicate(&outgoing->passed, fd);
    outgoing->record = *record;
    outgoing->size = size;
    if (!channel->queue)
        channel->first_sent = sent;
    DL_APPEND(channel->queue, outgoing);
    channel->queued++;
    queued_in_all++;
    return true;
}

void control_send_bytes(struct control_channel *channel, struct record *record, size_t size, int fd)
{
    if (channel->shut ||
        (channel->corked_by == &thread && fd < 0 && enqueue(channel, record, size, 0, -1)))
        return;
    if (channel->corked_by)
        control_flush(channel);
    if (channel->shut)
        return;

    long sent = channel->queue ? -EAGAIN : transmit(channel, &(struct iovec){record, size}, 1, fd);
    if (sent == (long)size)
        return;
    if (sent < 0 && sent != -EAGAIN) {
        fail_to_send(channel, sent);
    } else if (enqueue(channel, record, size, sent > 0 ? (size_t)sent : 0, sent > 0 ? -1 : fd)) {
        service_watch(&channel->socket, EPOLLIN | EPOLLOUT, control_on_ready);
    } else {
        channel->shut = true;
        lose_frames(channel);
    }
}

void control_send_frame(struct control_channel *channel, const struct frame *frame, int fd)
{
    struct record record = {0};

    memcpy(&record.frame, frame, sizeof *frame);
    if (channel->sealed)
        seal_record(&channel->outgoing, &record);
    control_send_bytes(channel, &record, control_record_size(channel), fd);
}

void control_send_uncounted(struct control_channel *channel, const struct frame *frame)
{
    lock_take(&channel->lock);
    control_send_frame(channel, frame, -1);
    lock_release(&channel->lock);
}

void control_send(struct control_channel *channel, const struct frame *frame, int fd)
{
    lock_take(&channel->lock);
    if (channel->sealed && (own_is_open(&channel->socket) || channel->holding))
        sent_frames_add(&channel->history, frame);
    if (!channel->holding)
        control_send_frame(channel, frame, fd);
    /* These say where bytes go. The program may send those at once, and be killed. */
    if (frame->type >= FRAME_SWITCH && frame->type <= FRAME_CONSUMED && channel->corked_by &&
        channel->queue)
        control_flush(channel);
    lock_release(&channel->lock);
}

bool control_has_delivered(struct control_channel *channel)
{
    int unacknowledged = 1;

    lock_take(&channel->lock);
    if (!channel->queue && !channel->holding && !channel->shut)
        sys(SYS_ioctl, own_fd(&channel->socket), SIOCOUTQ, &unacknowledged);
    lock_release(&channel->lock);
    return !unacknowledged;
}

void control_cork(struct control_channel *channel)
{
    lock_take(&channel->lock);
    channel->corked_by = &thread;
    lock_release(&channel->lock);
}

void control_uncork(struct control_channel *channel)
{
    lock_take(&channel->lock);
    channel->corked_by = NULL;
    if (channel->queue)
        control_flush(channel);
    lock_release(&channel->lock);
}

void control_drop_output(struct control_channel *channel)
{
    channel->shut = true;
    while (channel->queue)
        drop_first(channel);
}
