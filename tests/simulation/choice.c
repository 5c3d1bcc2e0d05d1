#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"

struct world world;
struct choices *scripted;
uint64_t dice;
jmp_buf failed;
char verdict[256];
bool tracing;

/* SplitMix64, which gives unrelated sequences for neighbouring seeds. */
static uint64_t roll(void)
{
    uint64_t value = dice += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

unsigned choose(unsigned bound)
{
    if (bound <= 1)
        return 0;
    if (!scripted)
        return (unsigned)(roll() % bound);
    if (scripted->taken == CHOICES_MAX)
        abort();
    if (scripted->taken == scripted->given)
        scripted->values[scripted->given++] = 0;
    scripted->bounds[scripted->taken] = (uint8_t)bound;
    return scripted->values[scripted->taken++];
}

bool choices_next(struct choices *choices)
{
    choices->taken = 0;
    while (choices->given &&
           ++choices->values[choices->given - 1] == choices->bounds[choices->given - 1])
        choices->given--;
    return choices->given;
}

void trace_line(enum side side, const char *format, ...)
{
    va_list arguments;

    printf("%8.3f %*s%c: ", (double)world.now / SECONDS, (int)side * 4, "", 'A' + side);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void fail(enum side side, const char *format, ...)
{
    va_list arguments;
    int used = snprintf(verdict, sizeof verdict, "%c: ", 'A' + side);

    va_start(arguments, format);
    vsnprintf(verdict + used, sizeof verdict - (size_t)used, format, arguments);
    va_end(arguments);
    longjmp(failed, 1);
}

const char *result_text(long result)
{
    static char text[24];

    if (result <= 0)
        return result ? strerrorname_np((int)-result) : "EOF";
    snprintf(text, sizeof text, "%ld", result);
    return text;
}
