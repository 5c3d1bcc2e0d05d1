#include "end.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "describe.h"
#include "support.h"

static _Thread_local struct activity *activity;
static _Thread_local char name[64];

static void adopt_thread(const struct end *end, int which)
{
    activity = &end->progress->activities[which];
    activity->thread = gettid();
    snprintf(name, sizeof name, "conversation %u, the %s of connection %u", end->conversation,
             side_names[end->side], end->number);
}

struct end end_at(unsigned conversation, unsigned number, int side)
{
    struct progress *both = board->progress[conversation];
    struct end end = {
        .conversation = conversation,
        .number = number,
        .side = side,
        .habits = &board->plan.conversations[conversation].ends[side],
        .connection = &board->plan.conversations[conversation].connections[number],
        .progress = &both[side],
        .own = &both[side].tallies[number],
        .peer = &both[!side].tallies[number],
        .fd = -1,
    };

    end.progress->connection = number;
    adopt_thread(&end, RECEIVING);
    return end;
}

void end_join_as_sender(const struct end *end)
{
    adopt_thread(end, SENDING);
}

static void start_signals(struct end *end)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = end->habits->restarts ? SIGUSR1 : SIGUSR2};
    struct timespec period = {.tv_nsec = end->habits->signal_us * 1000L};

    event._sigev_un._tid = gettid();
    MUST(timer_create(CLOCK_MONOTONIC, &event, &end->timer));
    MUST(timer_settime(end->timer, 0, &(struct itimerspec){period, period}, NULL));
}

void end_start(struct end *end)
{
    adopt_thread(end, RECEIVING);
    end->buffer = mmap(NULL, CALL_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(end->buffer);
    waiter_open(&end->waiter, end->habits->waiting, end->fd);
    if (end->habits->signal_us)
        start_signals(end);
}

void end_stop(struct end *end)
{
    if (end->habits->signal_us)
        MUST(timer_delete(end->timer));
    waiter_close(&end->waiter);
    MUST(munmap(end->buffer, CALL_MAX));
}

void doing(const char *call, size_t size)
{
    size_t length = smaller(strcspn(call, "("), sizeof activity->call - 1);

    memcpy(activity->call, call, length);
    activity->call[length] = '\0';
    activity->size = size;
}

void fail(const char *format, ...)
{
    char text[384];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    board_note_failure("%s (%s)", text, name);
    for (;;)
        pause();
}

long check(long result, const char *what)
{
    if (result == -1)
        fail("%s: %m", what);
    return result;
}
