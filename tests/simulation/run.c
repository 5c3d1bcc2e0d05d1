#include "run.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct run run;

/* SplitMix64, which gives unrelated sequences for neighbouring seeds. */
uint64_t roll(uint64_t bound)
{
    uint64_t value = run.dice += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (value ^ value >> 31) % bound;
}

bool one_in(uint64_t odds)
{
    return roll(odds) == 0;
}

uint64_t some_of(uint64_t most)
{
    if (one_in(2))
        return most;
    return one_in(8) ? 1 : 1 + roll(most);
}

void run_call(void (*step)(enum side side), enum side side)
{
    jmp_buf *outer = run.calls[side];
    jmp_buf here;

    run.calls[side] = &here;
    if (!setjmp(here))
        step(side);
    run.calls[side] = outer;
}

void run_abandon(enum side side)
{
    longjmp(*run.calls[side], 1);
}

void trace_line(enum side side, const char *format, ...)
{
    va_list arguments;

    printf("%5u %*s%c: ", run.step, (int)run.depth * 4, "", 'A' + side);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void fail(enum side side, const char *format, ...)
{
    va_list arguments;
    int used = snprintf(run.verdict, sizeof run.verdict, "%c: ", 'A' + side);

    va_start(arguments, format);
    vsnprintf(run.verdict + used, sizeof run.verdict - (size_t)used, format, arguments);
    va_end(arguments);
    longjmp(run.failed, 1);
}

const char *result_text(long result)
{
    static char text[24];

    if (result <= 0)
        return result ? strerrorname_np((int)-result) : "EOF";
    snprintf(text, sizeof text, "%ld", result);
    return text;
}
