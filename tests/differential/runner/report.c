#include "runner/report.h"

#include <stdio.h>
#include <string.h>

enum { CONTEXT_LINES = 8, DIFFERING_LINES = 12, SHOWN_LINES = 20 };

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static bool same_line(const char *a, const char *b)
{
    return next_line(a) - a == next_line(b) - b && strncmp(a, b, next_line(a) - a) == 0;
}

static void print_line(char mark, const char *line)
{
    if (*line)
        printf("    %c %.*s\n", mark, (int)strcspn(line, "\n"), line);
}

static void print_lines(char mark, const char *text)
{
    for (; *text; text = next_line(text))
        print_line(mark, text);
}

/* Both runs take the same steps, so lines are compared by position. */
static void print_difference(const char *reference, const char *actual)
{
    const char *context = reference;
    int differing = 0;
    int shown = 0;

    printf("    - kernel TCP, + under test\n");
    for (int line = 0; *reference && same_line(reference, actual); line++) {
        reference = next_line(reference);
        actual = next_line(actual);
        if (line >= CONTEXT_LINES)
            context = next_line(context);
    }
    for (; context < reference; context = next_line(context))
        print_line(' ', context);
    do {
        if (same_line(reference, actual)) {
            print_line(' ', actual);
        } else {
            print_line('-', reference);
            print_line('+', actual);
            differing++;
        }
        reference = next_line(reference);
        actual = next_line(actual);
    } while (*actual && differing < DIFFERING_LINES && ++shown < SHOWN_LINES);
}

static bool ran_cleanly(const struct outcome *outcome)
{
    return outcome->trace.verdict == VERDICT_FINISHED && !outcome->trouble[0];
}

static void print_aftermath(const struct outcome *outcome)
{
    print_line('!', outcome->trouble);
    print_lines('>', outcome->output);
}

enum result report(const char *name, const struct outcome *reference, const struct outcome *actual,
                   bool verbose)
{
    if (reference->trace.verdict == VERDICT_SKIPPED) {
        printf("skip %s\n", name);
        print_lines(' ', reference->trace.text);
        return RESULT_SKIPPED;
    }
    if (!ran_cleanly(reference)) {
        printf("FAIL %s\n    the case itself fails on kernel TCP\n", name);
        print_lines(' ', reference->trace.text);
        print_aftermath(reference);
        return RESULT_FAILED;
    }
    bool same = ran_cleanly(actual) && strcmp(reference->trace.text, actual->trace.text) == 0;

    printf("%s %s (%ld ms)\n", same ? "ok  " : "FAIL", name, actual->duration_ms);
    if (verbose)
        print_lines(' ', actual->trace.text);
    if (!same)
        print_difference(reference->trace.text, actual->trace.text);
    if (!same || verbose)
        print_aftermath(actual);
    return same ? RESULT_SAME : RESULT_FAILED;
}
