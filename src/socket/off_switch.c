#include "socket/off_switch.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "runtime/log.h"
#include "runtime/real.h"
#include "socket/background.h"
#include "socket/step.h"
#include "stats/switch_format.h"

static PER_PROCESS struct {
    struct lock lock; /* guards the start */
    _Atomic bool is_listening;
    struct own_fd pipe;
    struct task task;
} state;

/* A forked child keeps these, since the marks may be outside its root. */
static _Atomic unsigned scopes_off;

bool off_switch_is_set(void)
{
    return scopes_off;
}

static void hand_back_all(struct task *task)
{
    FOR_EACH_OBJECT(&all_sockets, struct socket, socket) {
        if (!scopes_off)
            return;
        if (!lock_take_within(&socket->lock, LOCK_PATIENCE)) {
            task_schedule(task, DELAY_20_MS);
            continue;
        }
        if (socket->managed)
            socket_step(socket, EVENT_HAND_BACK, .reason = REASON_SWITCHED_OFF);
        socket_unlock(socket);
    }
}

/* Connections that are on TCP for this reason keep trying again, so `on` has nothing to do. */
static void take_orders(struct own_fd *pipe)
{
    for (uint8_t order = 0; sys(SYS_read, own_fd(pipe), &order, 1) == 1;) {
        scopes_off = order & SWITCH_ON ? scopes_off & ~order : scopes_off | order;
        log_info("Shunt is switched %s", scopes_off ? "off" : "on");
    }
    hand_back_all(&state.task);
}

/* Returns the reading end. */
static long open_pipe(void)
{
    int ends[2] = {-1, -1};
    long error = sys(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK);

    if (error)
        return error;
    error = sys(SYS_fchmod, ends[0], SWITCH_PIPE_MODE & ALLPERMS);
    sys(SYS_fcntl, ends[0], F_SETPIPE_SZ, 1); /* pipes count against a quota of the user's */
    own_close_number(ends[1]);
    if (error)
        own_close_number(ends[0]);
    return error ? error : ends[0];
}

static void read_marks(void)
{
    int saved = errno;

    scopes_off = (process.has_changed_root ? scopes_off & ~SWITCH_PROCESS : 0) |
                 (switch_is_marked(0) ? SWITCH_HOST : 0) |
                 (geteuid() && switch_is_marked(geteuid()) ? SWITCH_USER : 0);
    errno = saved;
}

void off_switch_prepare(void)
{
    lock_take(&state.lock);
    if (!state.is_listening)
        read_marks();
    lock_release(&state.lock);
}

static int listen_for_orders(void)
{
    int error = own_adopt(&state.pipe, open_pipe());

    state.task.run = hand_back_all;
    read_marks();
    /* With no writer, the pipe is always hung up. */
    if (!error)
        error = service_watch(&state.pipe, EPOLLIN | EPOLLET, take_orders);
    if (error)
        own_close(&state.pipe);
    return error;
}

enum reason off_switch_start_service(void)
{
    enum reason reason = service_start();

    if (reason || state.is_listening)
        return reason;
    lock_take(&state.lock);

    int error = state.is_listening ? 0 : listen_for_orders();
    state.is_listening = !error;
    lock_release(&state.lock);
    return error ? reason_from_error(error) : REASON_NONE;
}
