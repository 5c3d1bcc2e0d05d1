#include "cli/report/comparison.h"

#include <math.h>

#include "cli/command.h"

const char *const side_names[] = {"without Shunt", "with Shunt"};

static void record(struct series *series, enum side side, size_t run, const struct totals *totals)
{
    series->is_seen[side] = true;
    series->values[MEASURE_WALL][side][run] = totals_wall_seconds(totals);
    series->values[MEASURE_CPU][side][run] = totals_cpu_seconds(totals);
    series->values[MEASURE_BYTES][side][run] = (double)totals_bytes(totals);
}

static struct series *series_for(struct comparison *comparison, const char *role)
{
    struct series *series = NULL;

    HASH_FIND_STR(comparison->roles, role, series);
    if (!series) {
        series = allocated(calloc(1, sizeof *series));
        snprintf(series->role, sizeof series->role, "%s", role);
        HASH_ADD_STR(comparison->roles, role, series);
    }
    return series;
}

void comparison_add(struct comparison *comparison, enum side side, struct survey *survey,
                    double wall, double cpu)
{
    struct summary summary = summary_of(survey);
    size_t run = comparison->runs[side]++;

    record(&comparison->whole, side, run, &summary.totals);
    if (!isnan(cpu)) {
        comparison->whole.values[MEASURE_WALL][side][run] = wall;
        comparison->whole.values[MEASURE_CPU][side][run] = cpu;
    }
    for (const struct group *role = summary.groups[BY_ROLE]; role; role = role->hh.next)
        record(series_for(comparison, role->name), side, run, &role->totals);
    comparison->accelerated_runs[side] += totals_fast_bytes(&summary.totals) > 0;
    for (size_t i = 0; i < survey->count; i++) {
        totals_add(&comparison->totals[side], &survey->processes[i]);
        comparison->lacks_cpu |= !survey->processes[i].header.lifetime.noted;
    }
    summary_free(&summary);
}

void comparison_free(struct comparison *comparison)
{
    FREE_HASH(comparison->roles);
    free_words(comparison->commands);
}

const char *comparison_fault(const struct comparison *comparison)
{
    if (comparison->accelerated_runs[WITHOUT_SHUNT])
        return "Bytes left TCP in the runs without Shunt too, so this compares Shunt with Shunt. "
               "Those runs need SHUNT_TRANSPORTS=none, which the command must not undo.";
    if (comparison->lacks_cpu)
        return "Some reports hold no CPU time, since they are from a release before 0.3.";
    if (!comparison->accelerated_runs[WITH_SHUNT])
        return "Nothing was accelerated, so this compares TCP with TCP.";
    return comparison->accelerated_runs[WITH_SHUNT] < comparison->runs[WITH_SHUNT]
               ? "Some of the runs with Shunt accelerated nothing, so that side is a mixture."
               : NULL;
}

bool comparison_has_verdict(const struct comparison *comparison)
{
    return !comparison->accelerated_runs[WITHOUT_SHUNT] && !comparison->lacks_cpu &&
           !totals_miss_executors(&comparison->totals[WITHOUT_SHUNT]) &&
           !totals_miss_executors(&comparison->totals[WITH_SHUNT]);
}

int comparison_status(const struct comparison *comparison)
{
    if (comparison->accelerated_runs[WITHOUT_SHUNT] || comparison->lacks_cpu)
        return EXIT_FAILURE;
    return comparison_has_verdict(comparison) && comparison->accelerated_runs[WITH_SHUNT]
               ? EXIT_SUCCESS
               : EXIT_NOT_ACCELERATED;
}
