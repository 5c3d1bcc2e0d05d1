/* Installing signal handlers, and choosing when a thread can be cancelled. */
#include <signal.h>

#include "hook.h"
#include "process/dormant.h"
#include "runtime/signals.h"

/* glibc has marked sigset as deprecated, but programs still call it. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

sighandler_t bsd_signal(int number, sighandler_t handler);

static void wrap(int number, struct sigaction *action)
{
    if (!process.dormant && !signals_wrap(number, action))
        RUN_AS_CALL(dormant_enter(REASON_NO_RESOURCES));
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    struct sigaction wrapped;

    if (action) {
        wrapped = *action;
        wrap(number, &wrapped);
    }

    int result = REAL(sigaction)(number, action ? &wrapped : NULL, before);
    if (result == 0 && before)
        signals_unwrap(before);
    return result;
}

/* Each of the older calls has its own flags, so libc installs the handler, and then it is wrapped.
 */
static sighandler_t wrap_installed(int number, sighandler_t handler, sighandler_t before)
{
    struct sigaction action;

    if (before != SIG_ERR && handler != SIG_DFL && handler != SIG_IGN && !process.dormant &&
        REAL(sigaction)(number, NULL, &action) == 0 && action.sa_handler == handler)
        sigaction(number, &action, NULL);
    action = (struct sigaction){.sa_handler = before};
    signals_unwrap(&action);
    return action.sa_handler;
}

#define HOOK_SIGNAL(name)                                                                          \
    EXPORT sighandler_t name(int number, sighandler_t handler)                                     \
    {                                                                                              \
        return wrap_installed(number, handler, REAL(name)(number, handler));                       \
    }

HOOK_SIGNAL(signal)
HOOK_SIGNAL(bsd_signal)
HOOK_SIGNAL(ssignal)
HOOK_SIGNAL(sysv_signal)
HOOK_SIGNAL(__sysv_signal)
HOOK_SIGNAL(sigset)

EXPORT int pthread_setcanceltype(int type, int *before)
{
    return call_set_cancel_type(type, before);
}
