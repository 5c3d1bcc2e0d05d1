/* A comparison for people to read, and as JSON. */
#include <math.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "cli/report/comparison.h"
#include "cli/report/statistics.h"

struct difference {
    struct spread sides[SIDES];
    double ratio; /* with over without */
    double noise; /* NAN, if a side has only one run */
    bool within_noise;
};

static struct difference difference_of(const struct comparison *comparison,
                                       const struct series *series, enum measure measure)
{
    struct difference difference = {0};
    struct spread *sides = difference.sides;

    for (enum side side = 0; side < SIDES; side++)
        sides[side] = spread_of(series->values[measure][side], comparison->runs[side]);
    difference.ratio = comparison_has_verdict(comparison) && sides[WITHOUT_SHUNT].mean > 0
                           ? sides[WITH_SHUNT].mean / sides[WITHOUT_SHUNT].mean
                           : NAN;
    difference.noise = noise_between(&sides[WITHOUT_SHUNT], &sides[WITH_SHUNT]);
    difference.within_noise =
        fabs(sides[WITH_SHUNT].mean - sides[WITHOUT_SHUNT].mean) <= difference.noise;
    return difference;
}

static char *verdict_on(const struct comparison *comparison, enum measure measure)
{
    static const char *const words[][3] = {[MEASURE_WALL] = {"Wall time", "faster", "slower"},
                                           [MEASURE_CPU] = {"CPU time", "less", "more"}};
    struct difference difference = difference_of(comparison, &comparison->whole, measure);
    double change = difference.sides[WITH_SHUNT].mean - difference.sides[WITHOUT_SHUNT].mean;
    char size[64] = "the difference is within the noise";

    if (!difference.within_noise)
        snprintf(size, sizeof size, "%.2f times %s with Shunt",
                 fmax(difference.ratio, 1 / difference.ratio), words[measure][change < 0 ? 1 : 2]);
    if (isnan(difference.noise))
        return new_text("%s: %s (%+.3f s; it takes two runs on each side to tell that from noise)",
                        words[measure][0], size, change);
    return new_text("%s: %s (%+.3f s ± %.3f, at 95%% confidence)", words[measure][0], size, change,
                    difference.noise);
}

static void add_spread(struct table *table, enum measure measure, const struct spread *spread)
{
    if (measure == MEASURE_BYTES && spread->count > 1)
        table_cell(table, "%s ± %s", size_text((uint64_t)spread->mean).text,
                   size_text((uint64_t)spread->deviation).text);
    else if (measure == MEASURE_BYTES)
        table_cell(table, "%s", size_text((uint64_t)spread->mean).text);
    else if (spread->count > 1)
        table_cell(table, "%.3f ± %.3f", spread->mean, spread->deviation);
    else
        table_cell(table, "%.3f", spread->mean);
}

/* A side that ran without the library has no counters, and so no bytes. */
static void add_rows(struct table *table, const struct comparison *comparison,
                     const struct series *series)
{
    double ratio = difference_of(comparison, series, MEASURE_CPU).ratio;

    for (enum side side = 0; side < SIDES; side++) {
        table_cell(table, "%s", side ? "" : series == &comparison->whole ? "in all" : series->role);
        table_cell(table, "%s", side_names[side]);
        table_cell(table, "%zu", comparison->runs[side]);
        for (enum measure measure = 0; measure < MEASURES; measure++) {
            struct difference difference = difference_of(comparison, series, measure);

            if (measure == MEASURE_BYTES && !comparison->totals[side].processes)
                table_cell(table, "-");
            else
                add_spread(table, measure, &difference.sides[side]);
        }
        if (side && !isnan(ratio))
            table_cell(table, "%.2f", ratio);
        else
            table_cell(table, "%s", "");
    }
}

static bool is_on_both_sides(const struct series *role)
{
    return role->is_seen[WITHOUT_SHUNT] && role->is_seen[WITH_SHUNT];
}

/* The side that misses executors, if either does. */
static const struct totals *least_seen(const struct comparison *comparison)
{
    return &comparison
                ->totals[totals_miss_executors(&comparison->totals[WITHOUT_SHUNT]) ? WITHOUT_SHUNT
                                                                                   : WITH_SHUNT];
}

static char *copy_of(const char *text)
{
    return text ? new_text("%s", text) : NULL;
}

void comparison_show(const struct comparison *comparison, struct page *page)
{
    struct table table = {.alignment = "llrrrrr"};

    if (totals_miss_executors(least_seen(comparison))) {
        show_what_is_missing(least_seen(comparison), comparison->commands, page);
        return;
    }
    page_say(page, STYLE_PLAIN, copy_of(comparison_fault(comparison)));
    if (comparison_has_verdict(comparison)) {
        page_say(page, STYLE_VERDICT, verdict_on(comparison, MEASURE_CPU));
        page_say(page, STYLE_PLAIN, verdict_on(comparison, MEASURE_WALL));
    }
    table_titles(&table, "ROLE,SIDE,RUNS,WALL SECONDS,CPU SECONDS,BYTES,CPU RATIO");
    add_rows(&table, comparison, &comparison->whole);
    for (const struct series *role = comparison->roles; role; role = role->hh.next)
        if (is_on_both_sides(role))
            add_rows(&table, comparison, role);
    page_table(page, "Means, with their standard deviations", &table, 0);
    if (page->is_html) {
        page_say(page, STYLE_PLAIN,
                 new_text("With Shunt, %s of the bytes were accelerated.",
                          share_text(totals_fast_share(&comparison->totals[WITH_SHUNT])).text));
    } else {
        fputc('\n', page->out);
        totals_print(&comparison->totals[WITH_SHUNT], page->out, "");
    }
    page_say(page, STYLE_NOTE, copy_of(totals_unseen(&comparison->totals[WITH_SHUNT])));
}

static void series_json(const struct comparison *comparison, const struct series *series,
                        struct json *json)
{
    static const char *const keys[MEASURES] = {"wall", "cpu", "bytes"};

    json_real(json, "cpu_ratio", difference_of(comparison, series, MEASURE_CPU).ratio);
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        struct difference difference = difference_of(comparison, series, measure);

        json_begin_object(json, keys[measure]);
        for (enum side side = 0; side < SIDES; side++) {
            json_begin_object(json, side == WITH_SHUNT ? "with" : "without");
            json_real(json, "mean", difference.sides[side].mean);
            json_real(json, "deviation", difference.sides[side].deviation);
            json_begin_array(json, measure == MEASURE_BYTES ? "bytes" : "seconds");
            for (size_t run = 0; run < comparison->runs[side]; run++)
                json_real(json, NULL, series->values[measure][side][run]);
            json_end_array(json);
            json_end_object(json);
        }
        if (measure != MEASURE_BYTES)
            json_real(json, "speedup", 1 / difference.ratio);
        json_real(json, "noise", difference.noise);
        json_bool(json, "within_noise", difference.within_noise);
        json_end_object(json);
    }
}

void comparison_print_json(const struct comparison *comparison)
{
    struct json json = {.out = stdout};

    json_begin_object(&json, NULL);
    json_count(&json, "runs", comparison->runs[WITH_SHUNT]);
    series_json(comparison, &comparison->whole, &json);
    json_begin_array(&json, "roles");
    for (const struct series *role = comparison->roles; role; role = role->hh.next) {
        if (!is_on_both_sides(role))
            continue;
        json_begin_object(&json, NULL);
        json_text(&json, "name", role->role);
        series_json(comparison, role, &json);
        json_end_object(&json);
    }
    json_end_array(&json);
    totals_json(&comparison->totals[WITH_SHUNT], &json);
    json_begin_object(&json, "without");
    totals_json(&comparison->totals[WITHOUT_SHUNT], &json);
    json_end_object(&json);
    json_text(&json, "fault", comparison_fault(comparison));
    json_text(&json, "unseen", totals_unseen(least_seen(comparison)));
    json_words(&json, "commands", comparison->commands);
    json_end_object(&json);
}
