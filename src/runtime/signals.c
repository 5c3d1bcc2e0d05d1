#include "runtime/signals.h"

#include <ucontext.h>

#include "runtime/real.h"

typedef void handler_function(int number, siginfo_t *info, void *context);

/* In an entry of `handlers`: the program asked for SA_SIGINFO. No function lies that high. */
#define TAKES_INFO (UINT64_C(1) << 63)

/* A frame that lies further below a handler's is on another stack. */
#define HANDLER_DEPTH_MAX (256 * KIB)

enum { WRAPPERS = 64 };

struct kernel_action {
    handler_function *handler;
    unsigned long flags;
    void *restorer;
    uint64_t mask;
};

/* A handler that is running, or that has left by a jump. */
struct running {
    const char *frame;
    int number;
};

static _Atomic uint64_t handlers[WRAPPERS];
static THREAD_LOCAL struct running running;
static void (*_Atomic on_termination)(void);

static uint64_t bit_of(int number)
{
    return UINT64_C(1) << (number - 1);
}

static struct kernel_action action_of(int number)
{
    struct kernel_action action = {0};

    sys(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return action;
}

/* False if the queue of real-time signals is full. */
static bool send_again(int number, siginfo_t *info)
{
    uint64_t bit = bit_of(number);

    sys(SYS_rt_sigprocmask, SIG_BLOCK, &bit, NULL, sizeof bit); /* for SA_NODEFER */
    return sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), number, info) == 0;
}

static bool hold(handler_function *wrapper, int number, siginfo_t *info, ucontext_t *context)
{
    struct kernel_action action = action_of(number);

    if (!send_again(number, info))
        return false;
    if (action.flags & SA_RESETHAND && !action.handler) {
        action.handler = wrapper;
        sys(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
    }
    /* If it is blocked already, only the mask of a ppoll has let it in. */
    if (!sigismember(&context->uc_sigmask, number)) {
        sigaddset(&context->uc_sigmask, number);
        thread.held_signals |= bit_of(number);
    }
    if (thread.signal != SIGNAL_INTERRUPTS)
        thread.signal = action.flags & SA_RESTART ? SIGNAL_RESTARTS : SIGNAL_INTERRUPTS;
    thread_cut_sleep_short();
    return true;
}

/* Another signal may come just before a call that has ended unblocks the ones that it held. */
static void release_held(int number, ucontext_t *context)
{
    uint64_t held = thread.held_signals;

    thread.signal = SIGNAL_NONE;
    thread.held_signals = 0;
    if (!held || held & bit_of(number))
        return;
    *(uint64_t *)&context->uc_sigmask &= ~held;
    held &= ~action_of(number).mask;
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, NULL, sizeof held);
}

static __attribute__((noinline)) void take(int number, siginfo_t *info, void *context,
                                           unsigned index, handler_function *wrapper)
{
    /* A dormant process holds no lock, and its sandbox may allow no further system call. */
    if (thread.in_call && !process.dormant && hold(wrapper, number, info, context))
        return;
    if (!thread.in_call)
        release_held(number, context);
    if (number == SIGTERM && on_termination && !process.dormant)
        on_termination();

    struct running outer = running;
    running = (struct running){__builtin_frame_address(0), number};
    /* libc makes cancellation asynchronous around the system call that this may have interrupted.
     */
    thread.may_cancel_at_once = true;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the entry also holds a flag. */
    ((handler_function *)(handlers[index] & ~TAKES_INFO))(number, info, context);
    running = outer;
}

/* clang-format off */
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) \
                       X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_OCTAL_INDEX(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) \
                            EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
/* clang-format on */
#define DEFINE_WRAPPER(index)                                                                      \
    static void wrapper_##index(int number, siginfo_t *info, void *context)                        \
    {                                                                                              \
        take(number, info, context, index, wrapper_##index);                                       \
    }
#define LIST_WRAPPER(index) wrapper_##index,

EACH_OCTAL_INDEX(DEFINE_WRAPPER)
static handler_function *const wrappers[WRAPPERS] = {EACH_OCTAL_INDEX(LIST_WRAPPER)};

void signals_on_termination(void (*function)(void))
{
    on_termination = function;
}

static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGTRAP || number == SIGSYS || number == SIGABRT;
}

bool signals_wrap(int number, struct sigaction *action)
{
    if (is_fault(number) || action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
        return true;
    signals_unwrap(action);

    uint64_t entry =
        (uintptr_t)action->sa_sigaction | (action->sa_flags & SA_SIGINFO ? TAKES_INFO : 0);
    for (unsigned index = 0; index < WRAPPERS; index++) {
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&handlers[index], &found, entry) || found == entry) {
            action->sa_sigaction = wrappers[index];
            action->sa_flags |= SA_SIGINFO;
            return true;
        }
    }
    return false;
}

void signals_unwrap(struct sigaction *action)
{
    for (unsigned index = 0; index < WRAPPERS && handlers[index]; index++) {
        if (action->sa_sigaction != wrappers[index])
            continue;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the entry also holds a flag. */
        action->sa_sigaction = (handler_function *)(handlers[index] & ~TAKES_INFO);
        if (!(handlers[index] & TAKES_INFO))
            action->sa_flags &= ~SA_SIGINFO;
        return;
    }
}

/* A jump out of a handler leaves its record behind, but raises the stack and unblocks its signal.
 */
bool signal_handler_is_running(void)
{
    uint64_t blocked = 0;

    if ((uintptr_t)running.frame - (uintptr_t)__builtin_frame_address(0) > HANDLER_DEPTH_MAX)
        return false;
    sys(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    return blocked & bit_of(running.number) || action_of(running.number).flags & SA_NODEFER;
}
