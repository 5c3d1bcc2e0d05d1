#include "options.h"

#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct options options = {.first_seed = 1, .jobs = 4, .patience = 15, .allowed = ALL_INGREDIENTS};

static const char usage[] =
    "Usage: soak --library LIBRARY --command SHUNT [OPTION]...\n"
    "Runs each seed's program on kernel TCP and then under Shunt.\n\n"
    "  --seeds A[-B]       the seeds; the default is 1-20\n"
    "  --seconds N         go on from the first seed for so long\n"
    "  --without LIST      leave these ingredients out\n"
    "  --only LIST         leave all others out\n"
    "  --jobs N            how many programs run at once; the default is 4\n"
    "  --patience N        the seconds without progress that make a hang; the default is 15\n"
    "  --keep-going        go on after a failure\n"
    "  --verbose           print a line for each program\n"
    "  --show              print the plans, and run nothing\n"
    "  --host PID:ADDRESS  run in that process's namespaces; a second host means RDMA\n"
    "  --repeat-with TEXT  how to start the command that repeats a failure\n\n"
    "Ingredients:\n";

static uint64_t number(const char *text, char stop)
{
    char *rest = NULL;
    uint64_t value = strtoull(text, &rest, 10);

    if (*text < '0' || *text > '9' || (*rest && *rest != stop))
        errx(2, "'%s' is not a number", text);
    return value;
}

static ingredient_set ingredients(const char *list)
{
    ingredient_set set = 0;

    if (!ingredients_parse(list, &set))
        errx(2, "'%s' names an unknown ingredient; --help lists them", list);
    return set;
}

static void add_host(const char *text)
{
    const char *colon = strchr(text, ':');

    if (options.host_count == 2 || !colon ||
        inet_pton(AF_INET, colon + 1, &options.hosts[options.host_count].address) != 1)
        errx(2, "--host takes PID:ADDRESS, at most twice");
    options.hosts[options.host_count++].resident = (pid_t)number(text, ':');
}

/* Processes start in another folder, and the loader would only warn of a missing library. */
static const char *existing(const char *path)
{
    const char *whole = realpath(path, NULL);

    if (!whole)
        err(2, "%s", path);
    return whole;
}

static void take(int letter, const char *value)
{
    switch (letter) {
    case 'l':
        options.library = existing(value);
        break;
    case 'c':
        options.command = existing(value);
        break;
    case 's':
        options.first_seed = number(value, '-');
        options.last_seed = number(strchr(value, '-') ? strchr(value, '-') + 1 : value, '\0');
        if (!options.first_seed || options.last_seed < options.first_seed)
            errx(2, "'%s' is not a range of seeds, which start at 1", value);
        break;
    case 't':
        options.seconds = number(value, '\0');
        break;
    case 'w':
        options.allowed &= ~ingredients(value);
        break;
    case 'o':
        options.allowed &= ingredients(value);
        break;
    case 'j':
        options.jobs = number(value, '\0');
        break;
    case 'p':
        options.patience = number(value, '\0');
        break;
    case 'k':
        options.keeps_going = true;
        break;
    case 'v':
        options.is_verbose = true;
        break;
    case 'S':
        options.shows = true;
        break;
    case 'H':
        add_host(value);
        break;
    case 'r':
        options.repeat = value;
        break;
    case 'h':
        fputs(usage, stdout);
        ingredients_explain(stdout);
        exit(0);
    default:
        exit(2);
    }
}

void options_parse(int count, char **words)
{
    static const struct option known[] = {
        {"library", required_argument, NULL, 'l'},
        {"command", required_argument, NULL, 'c'},
        {"seeds", required_argument, NULL, 's'},
        {"seconds", required_argument, NULL, 't'},
        {"without", required_argument, NULL, 'w'},
        {"only", required_argument, NULL, 'o'},
        {"jobs", required_argument, NULL, 'j'},
        {"patience", required_argument, NULL, 'p'},
        {"keep-going", no_argument, NULL, 'k'},
        {"verbose", no_argument, NULL, 'v'},
        {"show", no_argument, NULL, 'S'},
        {"host", required_argument, NULL, 'H'},
        {"help", no_argument, NULL, 'h'},
        {"repeat-with", required_argument, NULL, 'r'},
        {0},
    };

    options.hosts[0].address.s_addr = htonl(INADDR_LOOPBACK);
    for (int letter; (letter = getopt_long(count, words, "", known, NULL)) != -1;)
        take(letter, optarg);
    if (optind < count)
        errx(2, "'%s' is not an option; try --help", words[optind]);
    if (!options.shows && (!options.library || !options.command))
        errx(2, "--library and --command are needed; try --help");
    if (!options.jobs || !options.patience)
        errx(2, "--jobs and --patience must be at least 1");
    if (options.host_count < 2)
        options.hosts[1] = options.hosts[0];
    if (options.seconds && options.last_seed <= options.first_seed)
        options.last_seed = INT64_MAX;
    if (!options.last_seed)
        options.last_seed = 20;
}
