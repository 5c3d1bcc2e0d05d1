#include "rig/trace.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 256 };

static struct trace *case_trace;
static pid_t case_group;
static _Thread_local struct trace *thread_trace;

void trace_begin(struct trace *trace)
{
    case_trace = trace;
    case_group = getpid();
}

void trace_divert_thread(struct trace *trace)
{
    thread_trace = trace;
}

static noreturn void end_case(enum verdict verdict)
{
    case_trace->verdict = verdict;
    kill(-case_group, SIGKILL);
    _exit(1); /* a daemon has left the group */
}

static void append(struct trace *trace, const char *text, size_t size)
{
    size_t start = atomic_fetch_add(&trace->length, size);

    if (start + size >= TRACE_CAPACITY) {
        fputs("the trace is full\n", stderr);
        end_case(VERDICT_FAILED);
    }
    memcpy(trace->text + start, text, size);
}

static void append_line(struct trace *trace, const char *prefix, const char *format, va_list values)
{
    char line[LINE_SIZE];
    int saved = errno;
    char *rest = stpcpy(line, prefix);

    vsnprintf(rest, sizeof line - (rest - line), format, values);
    size_t length = strlen(line);
    line[length] = '\n';
    append(trace, line, length + 1);
    errno = saved;
}

void trace_merge(const struct trace *trace)
{
    append(case_trace, trace->text, trace->length);
}

void note(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    append_line(thread_trace ? thread_trace : case_trace, "", format, values);
    va_end(values);
}

void fail(const char *format, ...)
{
    va_list values;

    if (thread_trace)
        trace_merge(thread_trace);
    va_start(values, format);
    append_line(case_trace, "FAILED: ", format, values);
    va_end(values);
    end_case(VERDICT_FAILED);
}

void skip(const char *why)
{
    case_trace->length = 0;
    memset(case_trace->text, 0, sizeof case_trace->text);
    append(case_trace, why, strlen(why));
    end_case(VERDICT_SKIPPED);
}

long see(const char *call, long result)
{
    note("%s = %s", call, result_text(result).text);
    return result;
}

long must(const char *call, long result)
{
    if (result < 0)
        fail("%s = %s", call, result_text(result).text);
    return result;
}

const char *error_name(int error)
{
    const char *name = error ? strerrorname_np(error) : "0";

    return name ? name : "an unknown errno";
}

struct text result_text(long result)
{
    struct text out;

    if (result < 0)
        snprintf(out.text, sizeof out.text, "%ld %s", result, error_name(errno));
    else
        snprintf(out.text, sizeof out.text, "%ld", result);
    return out;
}

/* poll and epoll use the same bits. */
struct text events_text(unsigned events)
{
    static const struct {
        unsigned bit;
        const char *name;
    } names[] = {
        {POLLIN, "IN"},         {POLLPRI, "PRI"},       {POLLOUT, "OUT"},
        {POLLERR, "ERR"},       {POLLHUP, "HUP"},       {POLLNVAL, "NVAL"},
        {POLLRDNORM, "RDNORM"}, {POLLRDBAND, "RDBAND"}, {POLLWRNORM, "WRNORM"},
        {POLLWRBAND, "WRBAND"}, {POLLRDHUP, "RDHUP"},
    };
    struct text out = {"none"};
    char *next = out.text;

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (events & names[i].bit)
            next += sprintf(next, "%s%s", next == out.text ? "" : "|", names[i].name);
        events &= ~names[i].bit;
    }
    if (events)
        sprintf(next, "|%#x", events);
    return out;
}

/* FNV-1a */
unsigned checksum(const void *bytes, size_t size)
{
    unsigned sum = 2166136261U;

    for (size_t i = 0; i < size; i++)
        sum = (sum ^ ((const unsigned char *)bytes)[i]) * 16777619U;
    return sum;
}
