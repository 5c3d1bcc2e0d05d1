#include "process/last_thread.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>

#include "process/dormant.h"
#include "runtime/real.h"
#include "util/clock.h"

static PER_PROCESS struct {
    sigset_t signals;      /* the main thread's last mask */
    _Atomic uint32_t word; /* a futex */
} ending;

/* The kernel lists the main thread for as long as the process lives, but with no root once dead. */
static bool main_thread_is_dead(void)
{
    return sys(SYS_faccessat, AT_FDCWD, "/proc/self/root", F_OK) != 0;
}

static void *await_last_thread(void *unused)
{
    int left = 0;

    thread_become_resident("shunt-exit", &ending.word);
    while (!process.dormant && (left = threads_of_program()) >= 0) {
        if (left == 1 && main_thread_is_dead()) {
            /* This thread is now the program's last, and takes its signals and exit handlers. */
            thread.internal = false;
            thread_restore_signals(&ending.signals);
            exit(0);
        }
        /* The kernel announces no thread's end. */
        sys_futex_wait(&ending.word, FUTEX_PRIVATE_FLAG, 0, deadline_after(REVIEW_PERIOD));
    }
    /* Without /proc, only libc can count the program's threads, so Shunt's have to end. */
    thread.internal = false;
    dormant_enter(REASON_SANDBOX);
    return unused;
}

static void on_main_thread_end(void)
{
    if (process.dormant)
        return;
    pthread_sigmask(SIG_BLOCK, NULL, &ending.signals);
    if (!threads_accompany(await_last_thread))
        RUN_AS_CALL(dormant_enter(REASON_NO_THREAD));
}

void last_thread_prepare(void)
{
    thread_at_end(on_main_thread_end);
}
