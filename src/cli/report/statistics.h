/* Enough statistics to tell a difference from noise. */
#pragma once

#include <stddef.h>

struct spread {
    size_t count;
    double mean;
    double deviation; /* the sample's standard deviation */
    double min;
    double max;
};

/* With one value, the deviation and the noise are NAN. */
struct spread spread_of(const double *values, size_t count);

/* Half the width of the 95% confidence interval of the difference of the means (Welch). */
double noise_between(const struct spread *a, const struct spread *b);
