/* Shares the seeds out among jobs, which run each on kernel TCP and then under Shunt. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "describe.h"
#include "options.h"
#include "pattern.h"
#include "player.h"
#include "run.h"

struct totals {
    _Atomic uint64_t next_seed, passed, failed, bytes, bytes_on_tcp;
    _Atomic ingredient_set used;
};

static double percent_off_tcp(uint64_t bytes, uint64_t bytes_on_tcp)
{
    return bytes ? 100.0 * (double)(bytes - bytes_on_tcp) / (double)bytes : 0;
}

static void try_seed(struct totals *totals, uint64_t seed, const char *pattern_path)
{
    uint64_t start = now_us();
    struct measures measures;

    if (!run_program(seed, NULL, pattern_path, &measures)) {
        totals->failed += !is_interrupted;
        return;
    }

    uint64_t middle = now_us();
    if (!run_program(seed, options.library, pattern_path, &measures)) {
        totals->failed += !is_interrupted;
        return;
    }
    totals->passed++;
    totals->bytes += measures.bytes;
    totals->bytes_on_tcp += measures.bytes_on_tcp;
    totals->used |= measures.used;
    if (options.is_verbose)
        printf("ok seed %" PRIu64 ": %.1f MB, %.0f%% off TCP, %.2f s on TCP, %.2f s under Shunt\n",
               seed, (double)measures.bytes / 1e6,
               percent_off_tcp(measures.bytes, measures.bytes_on_tcp),
               (double)(middle - start) / 1e6, (double)(now_us() - middle) / 1e6);
}

static void work(struct totals *totals, const char *pattern_path)
{
    uint64_t end = options.seconds ? now_us() + options.seconds * 1000000ULL : UINT64_MAX;

    MUST(prctl(PR_SET_PDEATHSIG, SIGTERM));
    /* So it can also wait for the children of a process that it has killed. */
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    while (now_us() < end && !is_interrupted && (options.keeps_going || !totals->failed)) {
        uint64_t seed = totals->next_seed++;

        if (seed > options.last_seed)
            break;
        try_seed(totals, seed, pattern_path);
    }
}

static void show_plans(void)
{
    for (uint64_t seed = options.first_seed; seed <= options.last_seed; seed++) {
        struct plan *plan = calloc(1, sizeof *plan);

        MUST(plan ? 0 : -1);
        plan_generate(plan, seed, options.allowed);
        describe_plan(stdout, plan);
        free(plan);
    }
}

static void summarise(const struct totals *totals)
{
    if (options.allowed & ~totals->used) {
        fputs("in no program that passed: ", stdout);
        ingredients_print(stdout, options.allowed & ~totals->used);
        putchar('\n');
    }
    printf("%" PRIu64 " programs passed, %" PRIu64 " failed; %.0f MB, %.1f%% off TCP\n",
           (uint64_t)totals->passed, (uint64_t)totals->failed, (double)totals->bytes / 1e6,
           percent_off_tcp(totals->bytes, totals->bytes_on_tcp));
}

static void interrupt(int number)
{
    is_interrupted = number;
}

static int run_all(void)
{
    struct shared_file pattern = pattern_create();
    struct totals *totals =
        shared_file_map(shared_file_create(sizeof *totals).path, sizeof *totals);
    char program[PATH_MAX];
    bool has_job_failed = false;

    MUST(realpath("/proc/self/exe", program) ? setenv(PROGRAM_VARIABLE, program, 1) : -1);
    setlinebuf(stdout);
    signal(SIGINT, interrupt);
    totals->next_seed = options.first_seed;
    for (unsigned i = 0; i < options.jobs; i++) {
        if (!MUST(fork())) {
            signal(SIGTERM, interrupt);
            work(totals, pattern.path);
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        has_job_failed |= status != 0;
    summarise(totals);
    return totals->failed ? 1 : has_job_failed || !totals->passed ? 2 : 0;
}

int main(int count, char **words)
{
    int status = player_main(count - 1, words + 1);

    if (status >= 0)
        return status;
    options_parse(count, words);
    if (!options.shows)
        return run_all();
    show_plans();
    return 0;
}
