/*
 * A trace: the lines that one run of a case observed. Two runs agree when their traces are equal.
 * Traces live in shared memory, so any process or thread of a case may write, and a crash loses
 * none.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdnoreturn.h>

enum { TRACE_CAPACITY = 60 * 1024 };

enum verdict { VERDICT_RUNNING, VERDICT_FINISHED, VERDICT_SKIPPED, VERDICT_FAILED };

struct trace {
    _Atomic enum verdict verdict;
    _Atomic size_t length;
    char text[TRACE_CAPACITY];
};

/* Called by the case's first process, which must lead a process group. */
void trace_begin(struct trace *trace);

/* Whatever runs beside the case notes into a trace of its own, so that the order is fixed. */
void trace_divert_thread(struct trace *trace);
void trace_merge(const struct trace *trace);

void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Both end the whole case. A failure is one whatever the other run did. */
noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
noreturn void skip(const char *why);

/* Notes a call's result, with errno if it is negative, and returns it. */
long see(const char *call, long result);
#define SEE(call) see(#call, (long)(call))

/* For what a case needs in order to go on, as opposed to what it observes. */
long must(const char *call, long result);
#define MUST(call) must(#call, call)
#define REQUIRE(condition) ((condition) ? (void)0 : fail("not true: %s", #condition))

struct text {
    char text[96];
};

struct text result_text(long result); /* "5" or "-1 EAGAIN" */
struct text events_text(unsigned events);
const char *error_name(int error);
unsigned checksum(const void *bytes, size_t size);
