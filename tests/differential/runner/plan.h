/* The command line, and the runs that it selects. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdnoreturn.h>

#include "rig/case.h"

enum { EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2 };

struct options {
    const char *library;
    char **globs;
    int glob_count;
    long first_seed, last_seed;
    long part, parts;
    long repeats;
    long jobs;
    bool threaded_only;
    bool verbose;
};

struct run {
    char name[128]; /* topic.case[.variant]/one or /two */
    const struct test_case *test;
    size_t variant;
    bool two_processes;
};

struct plan {
    struct run *runs;
    size_t count;
};

/* Also fills in `surroundings`. argv[0] is the subcommand. */
struct options options_parse(int argc, char **argv);
noreturn void show_usage(int status);
noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct plan plan_make(const struct options *options);
