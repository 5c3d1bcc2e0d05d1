#include "cli/report/statistics.h"

#include <math.h>

#include "util/compiler.h"

struct spread spread_of(const double *values, size_t count)
{
    struct spread spread = {.count = count, .min = values[0], .max = values[0]};
    double squares = 0;

    for (size_t i = 0; i < count; i++) {
        spread.mean += values[i] / (double)count;
        spread.min = fmin(spread.min, values[i]);
        spread.max = fmax(spread.max, values[i]);
    }
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - spread.mean) * (values[i] - spread.mean);
    spread.deviation = sqrt(squares / (double)(count - 1));
    return spread;
}

/* Student's t at 95%, two-sided. Rounding the degrees of freedom down errs towards "noise". */
static double critical_t(double freedom)
{
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571,
                                   2.447,  2.365, 2.306, 2.262, 2.228};
    size_t whole = freedom < 1 ? 1 : (size_t)(freedom + 1e-9);

    if (whole <= COUNT_OF(table))
        return table[whole - 1];
    return 1.96 + 2.372 / (double)whole + 3.1 / (double)(whole * whole);
}

double noise_between(const struct spread *a, const struct spread *b)
{
    double from_a = a->deviation * a->deviation / (double)a->count;
    double from_b = b->deviation * b->deviation / (double)b->count;
    double variance = from_a + from_b;

    if (variance == 0 || isnan(variance))
        return variance;

    double freedom =
        variance * variance /
        (from_a * from_a / (double)(a->count - 1) + from_b * from_b / (double)(b->count - 1));

    return critical_t(freedom) * sqrt(variance);
}
