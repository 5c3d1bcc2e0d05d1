#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>

#include "traffic.h"

static const char usage[] =
    "usage: traffic client|server|fetch PATTERN ADDRESS PORT [OPTION...]\n"
    "patterns: pingpong stream packets idle lockstep requests connects further churn series\n"
    "options:  --wait block|spin|epoll|selector --size BYTES --connections N --threads N\n"
    "          --count N --seconds S --settle S --await-upgrade --count-syscalls\n"
    "          --rate N --requests N --from-file --new-process --vectors --forks";

static const struct pattern {
    const char *name;
    void (*run_client)(void);
} patterns[] = {
    {"pingpong", run_steady},   {"stream", run_steady},     {"idle", run_idle},
    {"lockstep", run_lockstep}, {"requests", run_requests}, {"connects", run_connects},
    {"further", run_further},   {"churn", run_churn},       {"series", run_series},
    {"packets", run_steady},
};

struct options options = {
    .size = 64, .connections = 1, .threads = 1, .count = 100, .requests = 1, .seconds = 1};

static const struct pattern *find_pattern(const char *name)
{
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (strcmp(patterns[i].name, name) == 0)
            return &patterns[i];
    errx(2, "there is no pattern \"%s\"\n%s", name, usage);
}

static enum wait_mode parse_wait(const char *name)
{
    static const char *const names[] = {"block", "spin", "epoll", "selector"};

    for (enum wait_mode mode = WAIT_BLOCK; mode <= WAIT_SELECTOR; mode++)
        if (strcmp(names[mode], name) == 0)
            return mode;
    errx(2, "--wait takes block, spin, epoll or selector, not \"%s\"", name);
}

static unsigned parse_positive(const char *text)
{
    double number = parse_number(text);

    if (number < 1 || number > UINT32_MAX)
        errx(2, "expected a positive number, not \"%s\"", text);
    return (unsigned)number;
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"wait", required_argument, NULL, 'w'},
        {"size", required_argument, NULL, 'b'},
        {"connections", required_argument, NULL, 'c'},
        {"threads", required_argument, NULL, 't'},
        {"rate", required_argument, NULL, 'r'},
        {"count", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'},
        {"settle", required_argument, NULL, 'S'},
        {"await-upgrade", no_argument, NULL, 'u'},
        {"count-syscalls", no_argument, NULL, 'y'},
        {"requests", required_argument, NULL, 'q'},
        {"from-file", no_argument, NULL, 'f'},
        {"new-process", no_argument, NULL, 'p'},
        {"vectors", no_argument, NULL, 'v'},
        {"forks", no_argument, NULL, 'k'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 'w')
            options.wait = parse_wait(optarg);
        else if (option == 'b')
            options.size = parse_positive(optarg);
        else if (option == 'c')
            options.connections = parse_positive(optarg);
        else if (option == 't')
            options.threads = parse_positive(optarg);
        else if (option == 'r')
            options.rate = parse_positive(optarg);
        else if (option == 'n')
            options.count = parse_positive(optarg);
        else if (option == 's')
            options.seconds = parse_number(optarg);
        else if (option == 'S')
            options.settle = parse_number(optarg);
        else if (option == 'u')
            options.await_upgrade = true;
        else if (option == 'y')
            options.count_syscalls = true;
        else if (option == 'q')
            options.requests = parse_positive(optarg);
        else if (option == 'f')
            options.from_file = true;
        else if (option == 'p')
            options.new_process = true;
        else if (option == 'v')
            options.vectors = true;
        else if (option == 'k')
            options.forks = true;
        else
            errx(2, "%s", usage);
    }
}

int main(int argc, char **argv)
{
    const struct pattern *pattern;

    parse_options(argc, argv);
    if (argc - optind != 4)
        errx(2, "%s", usage);
    options.words = argv;
    argv += optind;
    pattern = find_pattern(argv[1]);
    options.packets = strcmp(pattern->name, "packets") == 0;
    options.stream = options.packets || strcmp(pattern->name, "stream") == 0;
    options.series = strcmp(pattern->name, "series") == 0;
    options.address.sin_family = AF_INET;
    options.address.sin_port = htons((uint16_t)parse_positive(argv[3]));
    if (inet_pton(AF_INET, argv[2], &options.address.sin_addr) != 1)
        errx(2, "expected an IPv4 address, not \"%s\"", argv[2]);

    signal(SIGPIPE, SIG_IGN);
    if (options.count_syscalls)
        start_counting_syscalls();
    if (strcmp(argv[0], "server") == 0) {
        run_server();
    } else if (strcmp(argv[0], "client") == 0) {
        pattern->run_client();
        dismiss_server();
    } else if (strcmp(argv[0], "fetch") == 0) {
        run_fetch();
    } else {
        errx(2, "%s", usage);
    }
    return 0;
}
