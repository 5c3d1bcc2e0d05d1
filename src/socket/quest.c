#include "socket/quest.h"

#include "base/clock.h"
#include "base/real.h"
#include "base/settings.h"
#include "pool/placement.h"
#include "socket/close.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/path.h"

/* The longest pause is shorter than the life of an idle control channel, which it thereby keeps. */
#define FIRST_PAUSE SECONDS
#define LONGEST_PAUSE (8 * SECONDS)

/* With SHUNT_AFTER=0 the other end may not have accepted yet, and no traffic will prompt a retry.
 */
enum { IDLE_ATTEMPTS_MAX = 10 };

static _Atomic enum reason forbidden;
static PER_PROCESS _Atomic int suspended;

static struct socket *lock_seeker(struct seeker *seeker)
{
    struct socket *socket = CONTAINER_OF(seeker, struct socket, seeker);

    socket_lock(socket);
    return socket;
}

static bool may_pass(enum reason reason)
{
    return reason == REASON_LINK_FAILED || reason == REASON_MEMLOCK || reason == REASON_POOL_FULL ||
           reason == REASON_NO_RESOURCES || reason == REASON_NO_DESCRIPTORS;
}

static void give_up_hope(struct socket *socket)
{
    if (!socket->hope_until)
        return;
    socket->hope_until = 0;
    socket_wake(socket);
}

/* Trouble that may pass is tried again after a pause, at the first call that follows it. */
static void rest(struct socket *socket, enum reason reason)
{
    socket->quest = QUEST_RESTING;
    if (may_pass(reason) || (socket->ever_upgraded && socket->reason != REASON_ENDED)) {
        socket->retry_pause = min_u64(max_u64(2 * socket->retry_pause, FIRST_PAUSE), LONGEST_PAUSE);
        socket->retry_at = deadline_after(socket->retry_pause);
    }
    if (reason != REASON_NO_PEER)
        give_up_hope(socket);
    else if (socket->hope_until || (!socket->calls && ++socket->idle_attempts < IDLE_ATTEMPTS_MAX))
        socket->quest = QUEST_WANTED;
    task_schedule(&socket->owner.task, DELAY_20_MS);
}

static void report(struct seeker *seeker, enum reason reason)
{
    struct socket *socket = lock_seeker(seeker);

    if (socket->quest != QUEST_OVER && !socket->pinned) {
        if (reason == REASON_UPGRADING)
            socket->quest = QUEST_SEEKING;
        else
            rest(socket, reason);
        /* Why it left the fast path says more than that it has not got back. */
        if (!socket->ever_upgraded || (reason != REASON_NO_PEER && reason != REASON_UPGRADING))
            path_set_reason(socket, reason);
    }
    socket_unlock(socket);
}

static void evict(uint64_t inode, enum reason reason)
{
    for (struct socket *socket = socket_first_made(); socket; socket = socket->next_made) {
        if (load_relaxed(&socket->inode) != inode)
            continue;
        socket_lock(socket);
        if (socket->managed && holders_want_tcp(socket_fd(socket))) {
            socket->claim = CLAIM_SHARED;
            if (socket->descriptor.aliases)
                path_pin(socket, reason);
            path_yield(socket, reason);
            stream_hurry(&socket->stream, false);
        }
        socket_unlock(socket);
    }
}

static void paired(struct seeker *seeker, struct channel *channel)
{
    enum reason reason = holders_listen(evict);
    struct socket *socket = lock_seeker(seeker);

    if (forbidden)
        path_pin(socket, forbidden);
    if (socket->quest != QUEST_OVER && socket->descriptor.aliases && !socket->pinned &&
        !socket->managed && !suspended) {
        socket->quest = QUEST_PAIRED;
        socket->retry_at = 0;
        channel_set_owner(channel, &socket->owner);
        if (!reason)
            reason = path_manage(socket, channel);
        if (reason)
            path_set_reason(socket, reason);
    } else {
        socket->quest = QUEST_OVER;
    }
    if (!socket->channel)
        task_schedule(&socket->owner.task, DELAY_NONE);
    socket_unlock(socket);
}

static void take_frame(struct seeker *seeker, const struct frame *frame)
{
    struct socket *socket = lock_seeker(seeker);

    /* On RDMA, the bytes that were sent before the frame may still be in the completion queue. */
    if (socket->stream.channel)
        channel_poll(socket->stream.channel);
    stream_take_frame(&socket->stream, frame);
    path_update(socket);
    socket_unlock(socket);
}

static void lose_peer(struct seeker *seeker, enum departure departure)
{
    struct socket *socket = lock_seeker(seeker);

    stream_lose_peer(&socket->stream, departure);
    path_update(socket);
    socket_unlock(socket);
}

static const struct seeker_client client = {report, paired, take_frame, lose_peer};

static void sweep(struct channel_owner *owner)
{
    struct socket *socket = CONTAINER_OF(owner, struct socket, owner);
    struct stream *stream = &socket->stream;

    socket_lock(socket);
    if (stream->channel) {
        struct channel *channel = stream->channel;
        bool was_short = channel->backlog.shortage;

        channel_poll(channel);

        enum reason reason = channel_sweep(channel, stream_spent(stream));
        if (reason)
            stream_hand_back(stream, reason);
        path_count_window(socket);
        if (stream->handed_back)
            path_update(socket);
        if (was_short)
            socket_wake(socket);
    }
    socket_unlock(socket);
}

/* Whether there is a connection to seek the other end of. */
static bool prepare_seeker(struct socket *socket)
{
    struct seeker *seeker = &socket->seeker;
    int fd = socket_fd(socket);

    if (!kernel_is_established(fd) || (!seeker->search && !kernel_tuple(fd, &seeker->tuple))) {
        /* A connect that is still under way will raise an event. */
        if (!(sys_poll_now(fd) & (POLLIN | POLLOUT | POLLHUP)) && path_watch(socket, true))
            return false;
        if (!kernel_is_established(fd)) {
            socket->quest = QUEST_OVER;
            if (socket->reason == REASON_SHORT && socket->bytes >= LARGE_TRANSFER)
                path_set_reason(socket, REASON_ENDED);
        }
        task_schedule(&socket->owner.task, DELAY_2_MS);
        return false;
    }
    socket->record->tuple = seeker->tuple;
    if (!rules_permit(&settings.allow, &settings.deny, &seeker->tuple,
                      program_invocation_short_name)) {
        path_pin(socket, REASON_RULE);
        return false;
    }
    seeker->client = &client;
    seeker->connector = socket->connector;
    seeker->context = socket->context;
    seeker->node = socket->node;
    socket->quest = QUEST_SEEKING;
    if (socket->reason == REASON_SHORT)
        path_set_reason(socket, REASON_NO_PEER);
    return true;
}

static bool must_withdraw(const struct socket *socket)
{
    if (socket->quest == QUEST_NONE || socket->stream.channel || socket->channel_users)
        return false;
    return socket->quest >= QUEST_PAIRED || socket->pinned || !socket->descriptor.aliases;
}

static void withdraw(struct socket *socket)
{
    bool was_paired = socket->quest == QUEST_PAIRED;
    enum reason reason = socket->descriptor.aliases ? socket->reason : REASON_ENDED;

    socket->quest = QUEST_OVER;
    socket->channel = NULL;
    path_count_window(socket);
    socket_unlock(socket);
    seeker_withdraw(&socket->seeker, reason);
    socket_lock(socket);
    socket->quest = QUEST_NONE;

    bool eligible = !socket->pinned && socket->descriptor.aliases && !socket->managed;
    if (eligible && socket->reconnected)
        socket->quest = QUEST_WANTED;
    else if (eligible && was_paired)
        rest(socket, reason);
    else
        give_up_hope(socket);
    socket->reconnected = false;
}

static void mind_deadlines(struct socket *socket)
{
    uint64_t soonest = FOREVER;

    if (socket->hope_until && !time_until(socket->hope_until))
        give_up_hope(socket);
    if (socket->retry_at && !time_until(socket->retry_at)) {
        socket->retry_at = 0;
        if (!socket->pinned)
            socket->next_calls = 0;
    }
    if (socket->hope_until)
        soonest = socket->hope_until;
    else if (socket->retry_at)
        soonest = socket->retry_at;
    if (soonest != FOREVER)
        task_schedule(&socket->owner.task, delay_within(time_until(soonest)));
}

static void tend(struct task *task)
{
    struct socket *socket = CONTAINER_OF(task, struct socket, owner.task);
    bool seek = false;

    socket_lock(socket);
    if (socket->phase == PHASE_FREE) {
        socket_unlock(socket);
        return;
    }
    path_update(socket);
    close_tend(socket);
    if (must_withdraw(socket))
        withdraw(socket);
    if (socket->quest == QUEST_WANTED && socket->descriptor.aliases)
        seek = prepare_seeker(socket);
    mind_deadlines(socket);
    if (!socket->managed && socket->quest != QUEST_WANTED) {
        /* Until the upgrade, a hopeful reader waits here and not in the kernel. */
        path_watch(socket, socket->hope_until && socket->descriptor.aliases);
        socket_wake(socket);
    }
    if (!socket->descriptor.aliases && socket->quest == QUEST_NONE && !socket->managed)
        socket_leave(socket);
    else
        socket_unlock(socket);
    if (seek)
        seeker_seek(&socket->seeker);
}

void quest_qualify(struct socket *socket)
{
    if (socket->pinned || socket->phase != PHASE_CONNECTED || !socket->descriptor.aliases)
        return;
    /* Both ends pass these byte counts at about the same time, so their attempts meet. */
    socket->next_bytes = max_u64(round_up_to_power_of_two(socket->bytes + 1), LARGE_TRANSFER);
    socket->next_calls = max_u64(2 * socket->calls, 1);
    if (socket->managed && socket->kernel_watchers)
        socket_lead_watchers(socket);
    if (socket->managed || socket->retry_at)
        return;
    if (socket->quest == QUEST_OVER)
        socket->reconnected = true;
    if (socket->quest != QUEST_NONE && socket->quest != QUEST_RESTING)
        return;

    enum reason reason = service_start();
    if (reason) {
        path_set_reason(socket, reason);
        socket->hope_until = 0;
        return;
    }
    socket->context = thread_context();
    socket->node = placement_current_node();
    socket->quest = QUEST_WANTED;
    if (!socket->owner.task.run) {
        socket->owner.sweep = sweep;
        socket->owner.task.run = tend;
    }
    task_schedule(&socket->owner.task, DELAY_NONE);
}

void quest_begin(struct socket *socket)
{
    enum reason reason = settings.transports.count ? forbidden : REASON_DISABLED;

    socket->phase = PHASE_CONNECTED;
    socket_open_record(socket);
    socket->next_calls = settings.after;
    socket->next_bytes = LARGE_TRANSFER;
    if (socket->pinned || reason) {
        path_pin(socket, reason);
    } else if (settings.wait_ms || !settings.after) {
        socket->hope_until = deadline_after(settings.wait_ms * MILLISECONDS);
        quest_qualify(socket);
    }
}

void quest_end(struct socket *socket)
{
    socket_close_record(socket);
    socket->phase = PHASE_FRESH;
    socket->reason = REASON_SHORT;
    socket->calls = socket->bytes = socket->retry_at = socket->tcp_arrived = 0;
    socket->withheld_error = 0;
    socket->stream = (struct stream){0};
    socket->upgraded = socket->ever_upgraded = socket->aborted = socket->shut_both = false;
    if (socket->quest != QUEST_NONE) {
        socket->quest = QUEST_OVER;
        task_schedule(&socket->owner.task, DELAY_NONE);
    }
}

void quest_forbid(enum reason reason)
{
    forbidden = reason;
}

void quest_suspend(bool on)
{
    suspended += on ? 1 : -1;
}
