#include "rig/sets.h"

#include <stdlib.h>
#include <unistd.h>

#include "rig/run.h"
#include "rig/trace.h"

static const uint64_t TAG_BASE = 0xfedcba9876543200;

int new_set(void)
{
    return MUST(epoll_create1(EPOLL_CLOEXEC));
}

int set_with(int fd, unsigned events)
{
    int set = new_set();

    control(set, EPOLL_CTL_ADD, fd, events, 0);
    return set;
}

void control(int set, int operation, int fd, unsigned events, unsigned tag)
{
    static const char *const names[] = {"no operation", "ADD", "DEL", "MOD"};
    struct epoll_event event = {events, {.u64 = TAG_BASE + tag}};

    note("epoll_ctl(%s, %s, tag %u) = %s", names[operation], events_text(events).text, tag,
         result_text(epoll_ctl(set, operation, fd, &event)).text);
}

void rearm_unnoted(int set, int fd, unsigned events)
{
    MUST(epoll_ctl(set, EPOLL_CTL_MOD, fd, &(struct epoll_event){events, {.u64 = TAG_BASE}}));
}

void watch_by_epoll(struct end *end)
{
    end->answer = set_with(end->fd, EPOLLIN);
    MUST(epoll_wait(end->answer, &(struct epoll_event){0}, 1, 1));
}

void stop_watching(struct end *end)
{
    MUST(close(end->answer));
}

unsigned tag_of(const struct epoll_event *event)
{
    REQUIRE(event->data.u64 - TAG_BASE < 256);
    return event->data.u64 - TAG_BASE;
}

static int by_tag(const void *a, const void *b)
{
    return (int)tag_of(a) - (int)tag_of(b);
}

void see_set(int set, int timeout_ms)
{
    struct epoll_event events[16];
    long count = see("epoll_wait", epoll_wait(set, events, COUNT(events), timeout_ms));

    if (count > 0)
        qsort(events, count, sizeof *events, by_tag);
    for (long i = 0; i < count; i++)
        note("  tag %u: %s", tag_of(&events[i]), events_text(events[i].events).text);
}
