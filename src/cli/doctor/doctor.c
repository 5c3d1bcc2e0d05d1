/* shunt doctor: whether this host is ready, and how to mend what is not. */
#include "cli/doctor/doctor.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/doctor/dossier.h"
#include "cli/launch/preload.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "config/secret.h"
#include "config/settings_file.h"
#include "config/settings_values.h"
#include "stats/switch_format.h"

enum {
    DEFAULT_PORT = 18535,
    DEFAULT_SIZE = 8 << 20,
    DEFAULT_MEASURE_MS = 500,
    DEFAULT_TIMEOUT_MS = 120 * 1000,
};

static struct json json; /* without a stream, findings are printed as text */
static unsigned failures;

void finding(enum verdict verdict, const char *check, const char *remedy, const char *format, ...)
{
    static const char *const names[] = {"ok", "warn", "fail", "skip"};
    char detail[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    failures += verdict == VERDICT_FAIL;
    dossier_add("%-4s  %-9s  %s\n", names[verdict], check, detail);
    if (json.out) {
        json_begin_object(&json, NULL);
        json_text(&json, "check", check);
        json_text(&json, "verdict", names[verdict]);
        json_text(&json, "detail", detail);
        json_text(&json, "remedy", remedy);
        json_end_object(&json);
        return;
    }
    printf("%-4s  %-9s  %s\n", names[verdict], check, detail);
    if (remedy)
        printf("%17sFix: %s.\n", "", remedy);
    fflush(stdout);
}

static void report_setting(const char *complaint)
{
    finding(VERDICT_FAIL, "settings", "correct or unset it; `shunt config` lists them", "%s",
            complaint);
}

/* A path that is still missing needs a directory to be made in. Returns the number of faults. */
static unsigned check_writable(const char *name, const char *path)
{
    char *copy = new_text("%s", path);
    bool fault = *path && access(access(path, F_OK) == 0 ? path : dirname(copy), W_OK) != 0;

    if (fault)
        finding(VERDICT_FAIL, "settings", "name a place where this user may write",
                "%s cannot be written: %s", name, strerror(errno));
    free(copy);
    return fault;
}

/* The library says nothing of this, since the directory may hold only a group's secret. */
static void check_system_file(void)
{
    if (access(SETTINGS_SYSTEM_FILE, F_OK) != 0 && errno == EACCES)
        finding(VERDICT_WARN, "settings", "give its directory mode 755",
                "this user cannot see whether there is a " SETTINGS_SYSTEM_FILE);
}

static void check_settings(void)
{
    unsigned faults = settings_read(environ, report_setting);

    check_system_file();
    faults += check_writable("SHUNT_STATS_DIR", settings.stats_dir);
    faults += check_writable("SHUNT_LOG_FILE", settings.log_file);
    if (settings.transports.count == 0)
        finding(VERDICT_FAIL, "settings", "unset SHUNT_TRANSPORTS where `shunt config` finds it",
                "SHUNT_TRANSPORTS turns Shunt off");
    else if (switch_is_marked(0) || switch_is_marked(geteuid()))
        finding(VERDICT_FAIL, "settings",
                switch_is_marked(0) ? "run `shunt on` as root" : "run `shunt on`",
                "`shunt off` keeps new processes on TCP");
    else if (faults == 0)
        finding(VERDICT_OK, "settings", NULL, "none is unknown or malformed");
}

static bool check_library(void)
{
    if (library_problem()) {
        finding(VERDICT_FAIL, "library", "install Shunt again, with `meson install` or its package",
                "%s", library_problem());
        return false;
    }
    finding(VERDICT_OK, "library", NULL, "%s", library_path());
    return true;
}

static void check_loads(const char *check, const char *soname, enum verdict without,
                        const char *remedy)
{
    if (dlopen(soname, RTLD_LAZY))
        finding(VERDICT_OK, check, NULL, "%s loads", soname);
    else
        finding(without, check, remedy, "%s", dlerror());
}

/* Returns whether there is one. */
static bool check_run_dir(void)
{
    const char *path = settings_run_dir();
    bool exists = access(path, F_OK) == 0;

    if (!exists)
        finding(settings.run_dir[0] ? VERDICT_FAIL : VERDICT_SKIP, "run-dir",
                "for containers on one host, mount one directory there in each, or name it with "
                "SHUNT_RUN_DIR",
                "there is no %s, so no memory is shared with other network namespaces", path);
    else if (access(path, W_OK | X_OK) != 0)
        finding(VERDICT_FAIL, "run-dir", "give it mode 1777", "%s cannot be written: %s", path,
                strerror(errno));
    else
        finding(VERDICT_OK, "run-dir", NULL,
                "network namespaces that have %s and the secret share memory", path);
    return exists;
}

static void check_needs_beyond_namespace(void)
{
    bool has_neighbours = settings_allow_transport(SHUNT_PATH_SHM) && check_run_dir();

    if (settings_allow_rdma() || has_neighbours) {
        check_loads("libsodium",
                    dlopen(NEWER_SODIUM_LIBRARY, RTLD_LAZY) ? NEWER_SODIUM_LIBRARY : SODIUM_LIBRARY,
                    VERDICT_FAIL, "install libsodium23");
        check_secret();
    }
    if (!settings_allow_rdma()) {
        finding(VERDICT_SKIP, "rdma", NULL, "SHUNT_TRANSPORTS allows no RDMA transport");
        return;
    }
    check_loads("libnuma", "libnuma.so.1", VERDICT_WARN,
                "install libnuma1, so that buffers are placed near the device");
    check_rdma();
}

/* Without --listen or --connect, the role is PROBE_LOOPBACK. */
static struct probe_request read_request(int argc, char **argv)
{
    struct probe_request request = {.port = DEFAULT_PORT,
                                    .size = DEFAULT_SIZE,
                                    .timeout_ms = DEFAULT_TIMEOUT_MS,
                                    .measure_ms = DEFAULT_MEASURE_MS};
    const char *output = NULL;
    const char *bind_to = NULL;
    const char *connect_to = NULL;
    bool listen = false;

    for (int option; (option = next_option(argc, argv));) {
        listen |= option == 'l';
        if (option == 'j')
            json.out = stdout;
        if (option == 'b')
            bind_to = optarg;
        if (option == 'c')
            connect_to = optarg;
        if (option == 'o')
            output = optarg;
        if (option == 'm')
            request.measure_ms = read_milliseconds("--measure", optarg);
        if (option == 'p')
            request.port = read_count("--port", optarg, 1, UINT16_MAX);
        if (option == 't' && (request.timeout_ms = read_milliseconds("--timeout", optarg)) == 0)
            usage_error("--timeout must be above 0");
        if (option == 's' && (!value_size(optarg, &request.size) || request.size == 0 ||
                              request.size > PROBE_SIZE_MAX))
            usage_error("--size must be a size up to 64G, such as 64M, not \"%s\"", optarg);
    }
    expect_no_more_operands(argc, argv);
    if (listen && connect_to)
        usage_error("use --listen on one host and --connect on the other");
    if (bind_to && !listen)
        usage_error("--bind goes with --listen");
    if (listen || connect_to)
        request.role = listen ? PROBE_LISTEN : PROBE_CONNECT;

    const char *host = listen ? bind_to : connect_to;

    if (host && (!*host || strlen(host) >= sizeof request.host))
        usage_error("\"%s\" is not a host name or address", host);
    snprintf(request.host, sizeof request.host, "%s", host ? host : "");
    if (output || request.role != PROBE_LOOPBACK)
        dossier_open(output);
    return request;
}

/* Returns the verdict on the pair's speed, if there is one. */
static char *check_pair(const struct probe_request *request)
{
    read_error_counters();

    char *verdict = check_transfer(request) ? check_speed(*request) : NULL;
    check_error_counters();
    return verdict;
}

static void conclude(const char *verdict)
{
    if (verdict)
        dossier_add("\n%s\n", verdict);

    const char *file = dossier_close();
    if (json.out) {
        json_end_array(&json);
        json_count(&json, "failures", failures);
        json_text(&json, "verdict", verdict);
        json_text(&json, "file", file);
        json_end_object(&json);
        return;
    }
    if (failures > 0)
        printf("\n%u %s failed.\n", failures, plural(failures, "check", "checks"));
    if (verdict)
        printf("\n%s\n", verdict);
    if (file)
        printf("All that a bug report needs from this host is in %s\n", file);
}

static int doctor_main(int argc, char **argv)
{
    struct probe_request request = read_request(argc, argv);

    if (json.out) {
        json_begin_object(&json, NULL);
        json_begin_array(&json, "findings");
    }
    check_settings();

    bool can_preload = check_library();

    if (can_preload && request.role == PROBE_LOOPBACK && settings_allow_transport(SHUNT_PATH_SHM))
        check_transfer(&request);
    check_needs_beyond_namespace();

    char *verdict = can_preload && request.role != PROBE_LOOPBACK ? check_pair(&request) : NULL;
    conclude(verdict);
    free(verdict);
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check this host, or a pair of hosts, and say how to mend them",
    .details =
        "Run it as the user, and with the settings, of the program to be accelerated. With\n"
        "SHUNT_TRANSPORTS=shm it leaves out what only RDMA needs. To test discovery and a\n"
        "checksummed transfer, and then to measure the pair beside TCP, use --listen on one\n"
        "host and --connect on the other.\n\n"
        "Exit status: 1 if a check failed.\n",
    .options =
        {
            {'l', "listen", NULL, "Wait for another host's doctor"},
            {'c', "connect", "HOST", "Test against the doctor that listens there"},
            {'p', "port", "PORT", "The TCP port to listen on or connect to (18535)"},
            {'b', "bind", "ADDRESS", "The address to listen on (all)"},
            {'s', "size", "SIZE", "Bytes to send (8M)"},
            {'t', "timeout", "SECONDS", "How long to wait for the other host (120)"},
            {'m', "measure", "SECONDS", "The length of each of 18 measurements, or 0 (0.5)"},
            {'o', "output", "FILE", "Where to write what a bug report needs (a new file in /tmp)"},
            {'j', "json", NULL, "Print JSON"},
        },
    .main = doctor_main,
};
