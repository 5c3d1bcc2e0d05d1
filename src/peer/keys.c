#include "peer/keys.h"

#include <sys/epoll.h>

#include "config/vouch_place.h"
#include "memory/containers.h"
#include "peer/locality.h"
#include "runtime/log.h"
#include "runtime/real.h"
#include "runtime/service.h"
#include "runtime/unix_socket.h"
#include "util/clock.h"

static PER_PROCESS struct {
    struct own_fd socket;
    struct key_request *waiting; /* the oldest first */
    uint64_t last_id;
    uint64_t used_at;
    struct task idle;
} vouch;

static void answer(struct key_request *request, enum reason state)
{
    DL_DELETE(vouch.waiting, request);
    request->state = state;
    request->answered(request);
}

/* Those that a callback makes anew are for the next connection. */
static void hang_up(void)
{
    uint64_t last_id = vouch.last_id;

    service_close(&vouch.socket);
    while (vouch.waiting && vouch.waiting->id <= last_id)
        answer(vouch.waiting, REASON_NO_VOUCH);
}

static void take_answer(struct own_fd *socket)
{
    struct vouch_answer got;
    struct key_request *request = NULL;
    long size = unix_receive(socket, &got, sizeof got, NULL);

    if (size == -EAGAIN)
        return;
    if (size != sizeof got) {
        hang_up();
        return;
    }
    DL_SEARCH_SCALAR(vouch.waiting, request, id, got.id);
    if (!request)
        return;
    request->keys = got.keys;
    answer(request, got.is_granted ? REASON_NONE : REASON_NO_VOUCH);
}

/* The service knows us as the user that we were at the connect, which may have changed since. */
static void hang_up_if_idle(struct task *task)
{
    if (time_until(vouch.used_at + HANDSHAKE_TIME))
        task_schedule(task, DELAY_1_S);
    else
        hang_up();
}

static long dial(void)
{
    struct sockaddr_un address;
    long error = vouch_address(&address) ? unix_open(&vouch.socket, SOCK_SEQPACKET | SOCK_NONBLOCK)
                                         : -ENOENT;

    if (!error)
        error = sys(SYS_connect, own_fd(&vouch.socket), &address, sizeof address);
    if (!error && !vouch_may_run_as(locality_peer_user(own_fd(&vouch.socket))))
        error = -EPERM;
    if (!error)
        error = service_watch(&vouch.socket, EPOLLIN, take_answer);
    if (error) {
        log_debug("cannot reach shunt vouch: %s", error_text((int)-error));
        own_close(&vouch.socket);
    }
    return error;
}

static enum reason ask(struct key_request *request)
{
    struct vouch_request message = {request->id = ++vouch.last_id, request->subject};
    long error = own_is_open(&vouch.socket) ? 0 : dial();

    if (error)
        return error == -EMFILE || error == -ENFILE ? REASON_NO_DESCRIPTORS : REASON_NO_VOUCH;
    request->asked_at = vouch.used_at = clock_now();
    vouch.idle.run = hang_up_if_idle;
    task_schedule(&vouch.idle, DELAY_1_S);
    if (sys(SYS_sendto, own_fd(&vouch.socket), &message, sizeof message,
            MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return REASON_NO_VOUCH;
    DL_APPEND(vouch.waiting, request);
    return REASON_PENDING;
}

void keys_cancel(struct key_request *request)
{
    if (request->state == REASON_PENDING)
        DL_DELETE(vouch.waiting, request);
    request->state = REASON_NONE;
    request->subject.kind = 0;
}

enum reason keys_get(struct key_request *request, const struct subject *subject)
{
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): its bytes are what is hashed. */
    if (memcmp(&request->subject, subject, sizeof *subject) != 0) {
        keys_cancel(request);
        request->subject = *subject;
        if (seal_is_vouched())
            request->state = ask(request);
        else
            seal_keys_for(subject, &request->keys);
    }

    enum reason state = request->state;
    if (state && state != REASON_PENDING)
        keys_cancel(request);
    return state;
}

bool keys_are_late(void)
{
    return vouch.waiting && !time_until(vouch.waiting->asked_at + SCHEDULING_TIME);
}
