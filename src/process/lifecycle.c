#include "process/lifecycle.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config/identity.h"
#include "event/set.h"
#include "process/dormant.h"
#include "process/inherit.h"
#include "process/last_thread.h"
#include "runtime/call.h"
#include "runtime/meter.h"
#include "runtime/open_files.h"
#include "runtime/real.h"
#include "runtime/reporter.h"
#include "socket/background.h"
#include "socket/enter.h"
#include "socket/kernel.h"

/* Forks nest when a pthread_atfork handler makes one. */
static THREAD_LOCAL struct {
    unsigned depth;
    sigset_t signals;
} forking;

static void note_if_inherited(int fd, void *unused)
{
    (void)unused;
    if (!descriptor_get(fd) && kernel_is_tcp(fd))
        descriptor_set(fd, &descriptor_inherited);
}

/* These two see Shunt's copies, but neither its atomics nor its system calls. */
static bool has_blind_sanitizer(void)
{
#ifdef SANITIZED
    return false;
#else
    extern void __tsan_init(void) __attribute__((weak));
    extern void __msan_init(void) __attribute__((weak));

    return __tsan_init || __msan_init;
#endif
}

static bool is_off(void)
{
    return !settings.transports.count && !settings.stats_dir[0] && !settings.stats_copy[0] &&
           !reporter_uses_log() && !settings.estimate;
}

/* The start of the file that has `address`, if that is a copy of Shunt, but not this one. */
static const void *other_copy_at(const void *address)
{
    Dl_info other;

    return address != read && dladdr(address, &other) && strstr(other.dli_fname, "libshunt.so")
               ? other.dli_fbase
               : NULL;
}

/* The last of several copies does the work, unless an earlier one is too old to leave it that. */
static bool defers_to_other_copy(void)
{
    const void *first = other_copy_at(dlsym(RTLD_DEFAULT, "read"));

    return (REAL(read) != real_in_libc("read") && other_copy_at(REAL(read))) ||
           (first && first != other_copy_at(dlsym(RTLD_DEFAULT, "dlsym")));
}

/* Shunt would serve the calls that such a library waits for. A sanitizer only watches them. */
static bool hides_other_hooks(void)
{
    extern void __sanitizer_print_stack_trace(void) __attribute__((weak));

    return !(real_is_libcs("read", REAL(read)) && real_is_libcs("recv", REAL(recv))) &&
           !__sanitizer_print_stack_trace;
}

static enum reason reason_to_stay_out(void)
{
    if (is_off() || defers_to_other_copy())
        return REASON_DISABLED;
    if (has_blind_sanitizer())
        return REASON_SANITIZER;
    return hides_other_hooks() ? REASON_OTHER_HOOKS : REASON_NONE;
}

static void load(void)
{
    settings_load(environ);

    enum reason reason = reason_to_stay_out();
    if (reason) {
        /* The parent has seen the environment, but neither a file of settings nor the libraries. */
        if (!settings_are_off_in(environ) && !defers_to_other_copy())
            inherit_hand_back_all();
        dormant_from_the_start(reason);
        return;
    }
    real_bind_clock();
    meter_start();
    process.pid = (pid_t)sys(SYS_getpid);
    open_files_each(note_if_inherited, NULL);
    program_prepare();
    last_thread_prepare();
    pthread_atfork(lifecycle_begin_fork, lifecycle_end_fork, lifecycle_forked);
}

/* pthread_once would make a system call. */
bool lifecycle_load(void)
{
    static struct lock lock;
    static _Atomic bool loaded;

    if (!loaded) {
        lock_take(&lock);
        if (!loaded)
            load();
        loaded = true;
        lock_release(&lock);
    }
    return !process.dormant;
}

void lifecycle_identify(char *const *arguments)
{
    identity_load(arguments);
}

void lifecycle_share(void)
{
    process.epoch++;
}

/* A handler that left by a jump would leave the fork under way for ever. */
static void hold_signals(void)
{
    if (!forking.depth)
        thread_hold_signals(&forking.signals);
    forking.depth++;
}

/* A fork by a raw system call has held none. */
static void release_signals(void)
{
    if (forking.depth && !--forking.depth)
        thread_restore_signals(&forking.signals);
}

void lifecycle_begin_fork(void)
{
    if (process.dormant)
        return;
    hold_signals();
    fork_lock_take_exclusive();
    lifecycle_share();
}

void lifecycle_end_fork(void)
{
    lifecycle_share();
    fork_lock_release_exclusive();
    own_finish_closing();
    release_signals();
}

/*
 * A socket that is on TCP for good needs nothing of the child. That matters to one that enters a
 * sandbox, where any system call of Shunt's would be fatal. With no transport, Shunt is awake only
 * to count, so the child goes on counting.
 */
static bool can_be_forgotten(const struct socket *socket)
{
    return settings.transports.count && socket->connection.tcp_only && !socket->managed &&
           socket->phase != PHASE_LISTENING && socket->claim != CLAIM_CONTESTED;
}

/* Other threads stopped wherever they were, so only the table is trusted, and all else rebuilt. */
void lifecycle_forked(void)
{
    if (process.dormant) {
        release_signals();
        return;
    }
    own_close_all();
    process_forked();
    fork_lock_forked();
    last_thread_prepare();
    for (int fd = 0; fd < descriptor_end(); fd++) {
        if (socket_peek(fd) && can_be_forgotten(socket_peek(fd)))
            descriptor_set(fd, NULL);
        else if (socket_peek(fd) || set_peek(fd))
            descriptor_get(fd)->aliases = 0;
    }
    for (int fd = 0; fd < descriptor_end(); fd++) {
        struct descriptor *descriptor = descriptor_get(fd);

        if (!socket_peek(fd) && !set_peek(fd))
            continue;
        if (!descriptor->aliases && descriptor->kind == DESCRIPTOR_SOCKET)
            socket_inherit((struct socket *)descriptor);
        else if (!descriptor->aliases)
            set_inherit((struct set *)descriptor);
        descriptor->fd = fd;
        descriptor->aliases++;
    }
    release_signals();
}

void lifecycle_stay_on_tcp(enum reason reason)
{
    static PER_PROCESS _Atomic bool settled;

    background_stay_on_tcp(reason);
    for (int fd = 0; !settled && fd < descriptor_end(); fd++)
        socket_hand_back(fd, reason);
    settled = true;
}
