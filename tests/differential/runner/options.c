#include <arpa/inet.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "rig/run.h"
#include "runner/plan.h"

enum { RDMA_SLOWNESS = 4, WATCHDOG_S = 20 };

static const char usage[] =
    "Usage: differential run  [OPTION...] [GLOB...]   compare cases with kernel TCP\n"
    "       differential list [OPTION...] [GLOB...]   name the runs that this selects\n"
    "\n"
    "A run is named TOPIC.CASE[.VARIANT]/one or /two, by the number of processes that hold its\n"
    "ends. A glob may leave out the last part. random.SEED replays a random sequence.\n"
    "\n"
    "  --transport NAME    shm (default), verbs, rsocket, or tcp to expect no acceleration\n"
    "  --library FILE      what to preload; with --transport tcp it may be left out\n"
    "  --ipv4 ADDRESS      this host's, on the RDMA device if one is tested (default 127.0.0.1)\n"
    "  --ipv6 ADDRESS      the same for the case that needs one (default ::1)\n"
    "  --part I/N          only every Nth of the selected runs, starting with the Ith\n"
    "  --seeds FIRST-LAST  the random sequences to run (default 1-10)\n"
    "  --threaded          only the cases meant for ThreadSanitizer\n"
    "  --repeat N          run everything N times\n"
    "  --jobs N            runs at once (default 3)\n"
    "  --slowness N        stretch quiet periods N times (default 1, or 4 on RDMA)\n"
    "  --timeout SECONDS   the watchdog of each run (default 20 times the slowness)\n"
    "  --verbose           print the trace and output of runs that pass, too\n"
    "\n"
    "Exits with 0 if every run matched, 1 if one did not, and 2 if none was compared.\n";

void show_usage(int status)
{
    fputs(usage, status ? stderr : stdout);
    exit(status);
}

void give_up(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    fputs("differential: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(EXIT_TROUBLE);
}

static int parse_count(const char *option, const char *text)
{
    char *rest;
    long value = strtol(text, &rest, 10);

    if (*rest || value < 1 || value > SHRT_MAX)
        give_up("--%s needs a number from 1 to %d, not '%s'", option, SHRT_MAX, text);
    return (int)value;
}

static void parse_seeds(struct options *options, const char *text)
{
    char *rest;

    options->first_seed = options->last_seed = strtol(text, &rest, 10);
    if (*rest == '-')
        options->last_seed = strtol(rest + 1, &rest, 10);
    if (*rest || options->first_seed < 1 || options->last_seed < options->first_seed)
        give_up("--seeds needs a range such as 1-500, not '%s'", text);
}

static void parse_part(struct options *options, const char *text)
{
    char *rest;

    options->part = strtol(text, &rest, 10);
    options->parts = *rest == '/' ? strtol(rest + 1, &rest, 10) : 0;
    if (*rest || options->part < 1 || options->parts < options->part)
        give_up("--part needs a fraction such as 2/5, not '%s'", text);
}

static const char *parse_address(int family, const char *text)
{
    if (inet_pton(family, text, &(struct in6_addr){0}) != 1)
        give_up("'%s' is no IPv%d address", text, family == AF_INET ? 4 : 6);
    return text;
}

static enum shunt_path parse_transport(const char *text)
{
    for (enum shunt_path path = SHUNT_PATH_TCP; path <= SHUNT_PATH_RSOCKET; path++)
        if (strcmp(text, shunt_path_name(path)) == 0)
            return path;
    give_up("--transport needs shm, verbs, rsocket or tcp, not '%s'", text);
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"transport", required_argument, NULL, 't'},
        {"library", required_argument, NULL, 'l'},
        {"ipv4", required_argument, NULL, '4'},
        {"ipv6", required_argument, NULL, '6'},
        {"part", required_argument, NULL, 'p'},
        {"seeds", required_argument, NULL, 's'},
        {"threaded", no_argument, NULL, 'T'},
        {"repeat", required_argument, NULL, 'r'},
        {"jobs", required_argument, NULL, 'j'},
        {"slowness", required_argument, NULL, 'S'},
        {"timeout", required_argument, NULL, 'w'},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct options options = {
        .first_seed = 1, .last_seed = 10, .part = 1, .parts = 1, .repeats = 1, .jobs = 3};

    surroundings.transport = SHUNT_PATH_SHM;
    surroundings.ipv4 = "127.0.0.1";
    surroundings.ipv6 = "::1";
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 't':
            surroundings.transport = parse_transport(optarg);
            break;
        case 'l':
            options.library = optarg;
            break;
        case '4':
            surroundings.ipv4 = parse_address(AF_INET, optarg);
            break;
        case '6':
            surroundings.ipv6 = parse_address(AF_INET6, optarg);
            break;
        case 'p':
            parse_part(&options, optarg);
            break;
        case 's':
            parse_seeds(&options, optarg);
            break;
        case 'T':
            options.threaded_only = true;
            break;
        case 'r':
            options.repeats = parse_count("repeat", optarg);
            break;
        case 'j':
            options.jobs = parse_count("jobs", optarg);
            break;
        case 'S':
            surroundings.slowness = parse_count("slowness", optarg);
            break;
        case 'w':
            surroundings.watchdog_s = parse_count("timeout", optarg);
            break;
        case 'v':
            options.verbose = true;
            break;
        default:
            show_usage(option == 'h' ? 0 : EXIT_TROUBLE);
        }
    }
    options.globs = argv + optind;
    options.glob_count = argc - optind;
    if (!surroundings.slowness)
        surroundings.slowness = surroundings.transport >= SHUNT_PATH_VERBS ? RDMA_SLOWNESS : 1;
    if (!surroundings.watchdog_s)
        surroundings.watchdog_s = WATCHDOG_S * surroundings.slowness;
    return options;
}
