/*
 * The differential suite. `run` performs the selected cases on kernel TCP, then executes itself
 * again with the library preloaded, performs them once more and compares the two traces of each.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "rig/heir.h"
#include "rig/kernel.h"
#include "rig/pattern.h"
#include "rig/run.h"
#include "runner/report.h"

/* Set for the second pass: the descriptor of a file that holds the first pass's outcomes. */
#define REFERENCE_VARIABLE "DIFFERENTIAL_REFERENCE_FD"

static struct options options;
static struct plan plan;
static struct outcome *references, *actuals;
static size_t totals[RESULT_COUNT];

static int new_outcome_file(void)
{
    int file = memfd_create("outcomes", 0);

    if (file < 0 || ftruncate(file, (off_t)(plan.count * sizeof(struct outcome))) < 0)
        give_up("cannot make room for the traces: %s", strerror(errno));
    return file;
}

static struct outcome *map_outcomes(int file)
{
    void *outcomes = mmap(NULL, plan.count * sizeof(struct outcome), PROT_READ | PROT_WRITE,
                          MAP_SHARED, file, 0);

    if (outcomes == MAP_FAILED)
        give_up("cannot map the traces: %s", strerror(errno));
    return outcomes;
}

static void invent_secret(void)
{
    unsigned long long bits[2];
    char secret[33];

    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        give_up("cannot make a secret: %s", strerror(errno));
    snprintf(secret, sizeof secret, "%016llx%016llx", bits[0], bits[1]);
    setenv("SHUNT_SECRET", secret, true);
}

static void arrange_preload(const char *library)
{
    bool accelerated = surroundings.transport != SHUNT_PATH_TCP;

    setenv("LD_PRELOAD", library, true);
    setenv("SHUNT_TRANSPORTS", accelerated ? shunt_path_name(surroundings.transport) : "none",
           true);
    setenv("SHUNT_AFTER", "0", true);
    unsetenv("SHUNT_STATS_DIR"); /* the leak check reads the counters' memfd */
    invent_secret();
}

static noreturn void first_pass(char **argv)
{
    int file = new_outcome_file();
    char library[PATH_MAX];
    char number[16];

    if (options.library && !realpath(options.library, library))
        give_up("%s: %s", options.library, strerror(errno));
    if (!options.library && surroundings.transport != SHUNT_PATH_TCP)
        give_up("name the library to test, as in --library build/libshunt.so");
    surroundings.reference = true;
    supervise(&plan, options.jobs, map_outcomes(file), NULL);

    snprintf(number, sizeof number, "%d", file);
    setenv(REFERENCE_VARIABLE, number, true);
    if (options.library)
        arrange_preload(library);
    execv(surroundings.program, argv);
    give_up("cannot execute %s: %s", surroundings.program, strerror(errno));
}

static void compare(size_t index)
{
    totals[report(plan.runs[index].name, &references[index], &actuals[index], options.verbose)]++;
    fflush(stdout);
}

static int second_pass(int reference_file)
{
    references = map_outcomes(reference_file);
    actuals = map_outcomes(new_outcome_file());
    supervise(&plan, options.jobs, actuals, compare);
    printf("%s against kernel TCP: %zu the same, %zu failed, %zu skipped\n",
           shunt_path_name(surroundings.transport), totals[RESULT_SAME], totals[RESULT_FAILED],
           totals[RESULT_SKIPPED]);
    if (!totals[RESULT_SAME] && !totals[RESULT_FAILED])
        give_up("nothing was compared");
    return totals[RESULT_FAILED] ? EXIT_DIFFERENT : 0;
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    const char *reference = getenv(REFERENCE_VARIABLE);

    pattern_prepare();
    if (strcmp(command, "heir") == 0)
        return heir_main(argc - 2, argv + 2);
    if (strcmp(command, "run") != 0 && strcmp(command, "list") != 0)
        show_usage(strcmp(command, "--help") == 0 ? 0 : EXIT_TROUBLE);

    options = options_parse(argc - 1, argv + 1);
    plan = plan_make(&options);
    if (strcmp(command, "list") == 0) {
        for (size_t i = 0; i < plan.count; i++)
            puts(plan.runs[i].name);
        return 0;
    }
    surroundings.program = realpath("/proc/self/exe", NULL);
    if (!surroundings.program)
        give_up("cannot find this program: %s", strerror(errno));
    kernel_prepare();
    if (!reference)
        first_pass(argv);
    return second_pass((int)strtol(reference, NULL, 10));
}
