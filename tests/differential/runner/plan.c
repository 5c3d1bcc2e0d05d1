#include "runner/plan.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *glob, const char *name)
{
    return fnmatch(glob, name, FNM_LEADING_DIR) == 0;
}

static bool is_selected(const struct options *options, const struct run *run)
{
    if (options->threaded_only && !(run->test->traits & THREADED))
        return false;
    for (int i = 0; i < options->glob_count; i++)
        if (matches(options->globs[i], run->name))
            return true;
    return options->glob_count == 0;
}

static void name_run(struct run *run)
{
    const struct test_case *test = run->test;
    const char *topic = basename(test->file);
    char label[100];

    if (test->traits & SEEDED) {
        snprintf(label, sizeof label, "%zu", run->variant);
    } else if (test->variants) {
        const void *variant = (const char *)test->variants + run->variant * test->variant_size;

        snprintf(label, sizeof label, "%s.%s", test->name, *(const char *const *)variant);
    } else {
        snprintf(label, sizeof label, "%s", test->name);
    }
    snprintf(run->name, sizeof run->name, "%.*s.%s/%s", (int)strcspn(topic, "."), topic, label,
             run->two_processes ? "two" : "one");
}

static void add_variant(struct plan *plan, const struct options *options,
                        const struct test_case *test, size_t variant)
{
    for (int processes = test->traits & TWO_PROCESSES ? 2 : 1; processes <= 2; processes++) {
        struct run run = {.test = test, .variant = variant, .two_processes = processes == 2};

        name_run(&run);
        if (!is_selected(options, &run))
            continue;
        plan->runs = reallocarray(plan->runs, plan->count + options->repeats, sizeof run);
        if (!plan->runs)
            give_up("too many runs to hold in memory");
        for (long i = 0; i < options->repeats; i++)
            plan->runs[plan->count++] = run;
    }
}

/* A seed that a glob names is run even if it is outside the range. */
static void add_seeds(struct plan *plan, const struct options *options,
                      const struct test_case *test)
{
    for (long seed = options->first_seed; seed <= options->last_seed; seed++)
        add_variant(plan, options, test, seed);
    for (int i = 0; i < options->glob_count; i++) {
        const char *dot = strchr(options->globs[i], '.');
        long seed = dot ? strtol(dot + 1, NULL, 10) : 0;

        if (seed > 0 && (seed < options->first_seed || seed > options->last_seed))
            add_variant(plan, options, test, seed);
    }
}

static void require_match(const struct plan *plan, const char *glob)
{
    for (size_t i = 0; i < plan->count; i++)
        if (matches(glob, plan->runs[i].name))
            return;
    give_up("no case matches '%s'; see 'differential list'", glob);
}

static void keep_part(struct plan *plan, const struct options *options)
{
    size_t kept = 0;

    for (size_t i = options->part - 1; i < plan->count; i += options->parts)
        plan->runs[kept++] = plan->runs[i];
    plan->count = kept;
    if (kept == 0)
        give_up("no run is selected");
}

struct plan plan_make(const struct options *options)
{
    struct plan plan = {0};

    for (const struct test_case *test = case_first(); test; test = test->next) {
        if (test->traits & SEEDED)
            add_seeds(&plan, options, test);
        else
            for (size_t i = 0; i < (test->variants ? test->variant_count : 1); i++)
                add_variant(&plan, options, test, i);
    }
    for (int i = 0; i < options->glob_count; i++)
        require_match(&plan, options->globs[i]);
    keep_part(&plan, options);
    return plan;
}
