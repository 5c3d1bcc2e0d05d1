#include "runtime/call.h"

#include "runtime/real.h"

int call_set_cancel_type(int type, int *before)
{
    if (type == PTHREAD_CANCEL_ASYNCHRONOUS)
        thread.may_cancel_at_once = true;
    return REAL(pthread_setcanceltype)(type, before);
}

void call_defer_cancellation(void)
{
    int type = 0;

    REAL(pthread_setcanceltype)(PTHREAD_CANCEL_DEFERRED, &type);
    thread.may_cancel_at_once = false;
    if (type == PTHREAD_CANCEL_ASYNCHRONOUS)
        thread.owes_cancellation = true;
}

/* The first wrapper to run from here on clears the signals' state, since its handler may jump. */
void call_finish(void)
{
    uint64_t held = thread.held_signals;

    if (thread.owes_cancellation) {
        thread.owes_cancellation = false;
        call_set_cancel_type(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    }
    if (held)
        sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, NULL, sizeof held);
    thread.signal = SIGNAL_NONE;
    thread.held_signals = 0;
}

void call_nap(uint64_t duration)
{
    (void)INTERRUPTIBLE((thread_nap(duration), 0));
}

/* If a second handler leaves as this ends, glibc calls it again. */
void call_undo(void *argument)
{
    struct undo *undo = argument;

    call_enter();
    void (*run)(void *argument) = undo->run;
    undo->run = NULL;
    if (run)
        run(undo->argument);
    call_leave(false);
}
