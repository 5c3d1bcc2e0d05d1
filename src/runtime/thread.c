#include "runtime/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "runtime/real.h"
#include "util/clock.h"

THREAD_LOCAL struct thread thread;
struct process process;

enum { RESIDENTS_MAX = 5 };

static PER_PROCESS struct {
    _Atomic bool were_started;
    void *(*_Atomic companion)(void *); /* until it is started */
    _Atomic int starting;
    _Atomic unsigned begun, ended;
    _Atomic pid_t last_ended;
    _Atomic unsigned count;
    struct resident {
        _Atomic uint32_t *word;
        _Atomic pid_t id;
    } residents[RESIDENTS_MAX];
} threads;

static PER_PROCESS _Atomic unsigned contexts;
static PER_PROCESS _Atomic uint64_t identity;

/* The linker defines these around the section. */
extern char __start_shunt_per_process[] __attribute__((visibility("hidden")));
extern char __stop_shunt_per_process[] __attribute__((visibility("hidden")));

unsigned thread_number(void)
{
    if (!thread.context)
        thread.context = atomic_fetch_add(&contexts, 1) + 1;
    return thread.context - 1;
}

void thread_count_start(void)
{
    threads.starting++;
}

static bool start(void *(*run)(void *), void *argument)
{
    int saved_errno = errno;
    pthread_t id;
    sigset_t all;
    sigset_t saved;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    bool started = pthread_create(&id, NULL, run, argument) == 0;
    thread_restore_signals(&saved);
    if (started) {
        thread_count_start();
        pthread_detach(id);
    }
    errno = saved_errno;
    return started;
}

static bool start_companion(void)
{
    void *(*run)(void *) = atomic_exchange(&threads.companion, NULL);

    if (!run || start(run, NULL))
        return true;
    threads.companion = run;
    return false;
}

/* Each of these two stores first and looks second, so they cannot miss each other. */
bool thread_start(void *(*run)(void *), void *argument)
{
    threads.were_started = true;
    return start_companion() && start(run, argument);
}

bool threads_accompany(void *(*run)(void *))
{
    threads.companion = run;
    return !threads.were_started || start_companion();
}

bool threads_were_started(void)
{
    return threads.were_started;
}

static void call_at_end(void *function)
{
    ((void (*)(void))function)();
}

void thread_at_end(void (*function)(void))
{
    static pthread_key_t key;
    static bool has_key;

    if (!has_key)
        has_key = pthread_key_create(&key, call_at_end) == 0;
    if (has_key)
        pthread_setspecific(key, (void *)function);
}

static void count_end(void)
{
    threads.last_ended = (pid_t)sys(SYS_gettid);
    threads.ended++;
}

/* In this order, only those of Shunt's that lived throughout are taken off the kernel's count. */
int threads_of_program(void)
{
    unsigned begun = threads.begun;
    struct stat tasks;

    if (sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) != 0)
        return -1;

    /* A folder has two links, and one more for each folder in it. */
    return (int)tasks.st_nlink - 2 - (int)(begun - threads.ended);
}

void thread_become_internal(const char *name)
{
    thread.internal = true;
    thread_at_end(count_end);
    threads.begun++;
    sys(SYS_prctl, PR_SET_NAME, name);
    threads.starting--;
}

void thread_become_resident(const char *name, _Atomic uint32_t *word)
{
    struct resident *resident = &threads.residents[threads.count++];

    resident->word = word;
    resident->id = (pid_t)sys(SYS_gettid);
    thread_become_internal(name);
}

/* Only the kernel can tell that a thread has made its last system call. */
static bool is_alive(pid_t id)
{
    return sys(SYS_tgkill, process.pid, id, 0) == 0;
}

void threads_await_end(void)
{
    uint64_t deadline = deadline_after(OWN_THREAD_PATIENCE);
    pid_t self = (pid_t)sys(SYS_gettid);
    unsigned staying = 0;

    while (threads.starting > 0 && time_until(deadline))
        thread_nap(NAP_TIME);
    for (struct resident *each = threads.residents; each < threads.residents + threads.count;
         each++) {
        staying += each->id == self;
        while (each->id != self && is_alive(each->id) && time_until(deadline)) {
            if (each->word)
                sys(SYS_futex, each->word, FUTEX_WAKE_PRIVATE, 1);
            thread_nap(NAP_TIME);
        }
    }
    /* The others end by themselves, as one does whose link has been closed. */
    while ((threads.begun - threads.ended > staying || is_alive(threads.last_ended)) &&
           time_until(deadline))
        thread_nap(NAP_TIME);
}

void thread_hold_signals(sigset_t *saved)
{
    sigset_t held;

    sigfillset(&held);
    sigdelset(&held, SIGSEGV);
    sigdelset(&held, SIGBUS);
    sigdelset(&held, SIGSYS);
    pthread_sigmask(SIG_BLOCK, &held, saved);
}

void thread_restore_signals(const sigset_t *saved)
{
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

void thread_nap(uint64_t duration)
{
    struct timespec time = to_timespec(duration);

    sys(SYS_nanosleep, &time);
}

bool process_is_vfork_child(void)
{
    if (process.dormant)
        return false;

    pid_t pid = (pid_t)sys(SYS_getpid);
    if (!load_relaxed(&process.pid))
        store_relaxed(&process.pid, pid);
    return pid != load_relaxed(&process.pid);
}

uint64_t process_identity(void)
{
    uint64_t known = identity;
    uint64_t fresh = 0;

    if (known)
        return known;
    if (!sys_random(&fresh, sizeof fresh))
        fresh = clock_now() * (uint64_t)process.pid;
    fresh = fresh >> (64 - IDENTITY_BITS) | 1;
    return atomic_compare_exchange_strong(&identity, &known, fresh) ? fresh : known;
}

void process_forked(void)
{
    memset(__start_shunt_per_process, 0,
           (uintptr_t)__stop_shunt_per_process - (uintptr_t)__start_shunt_per_process);
    process.pid = (pid_t)sys(SYS_getpid);
    process.epoch++;
    thread.context = 0;
    thread.vforked = false;
}
