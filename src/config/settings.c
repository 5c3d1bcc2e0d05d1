#include "config/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/settings_complaints.h"
#include "config/settings_file.h"
#include "config/settings_values.h"

enum { NAME_SIZE = 48 };

struct settings settings;
struct setting_origin setting_origins[SETTINGS_MAX];

/* A setting's first source counts, so they are read from the strongest to the weakest. */
struct reading {
    uint64_t decided; /* a bit for each setting */
    void (*complain)(const char *complaint);
    unsigned complaints;
    bool must_stay_off;
};

static void complain_about(struct reading *reading, struct setting_origin origin,
                           const char *complaint)
{
    char located[PATH_MAX + COMPLAINT_SIZE];

    reading->complaints++;
    if (origin.line)
        snprintf(located, sizeof located, "%s, line %u: %s", origin.file, origin.line, complaint);
    if (reading->complain)
        reading->complain(origin.line ? located : complaint);
}

static const struct setting *recognise(struct reading *reading, const char *name, const char *value,
                                       struct setting_origin origin)
{
    const struct setting *setting = setting_named(name);
    char complaint[COMPLAINT_SIZE];

    /* This one tells Shunt's own scripts where to build. */
    if (!setting && strcmp(name, "SHUNT_BUILD") != 0) {
        reading->must_stay_off |= describe_unknown(name, value, complaint);
        complain_about(reading, origin, complaint);
    }
    return setting;
}

static void apply(struct reading *reading, const struct setting *setting, const char *value,
                  struct setting_origin origin)
{
    uint64_t bit = 1ULL << (setting - setting_table);
    char complaint[COMPLAINT_SIZE];

    if (reading->decided & bit)
        return;
    reading->decided |= bit;
    origin.is_given = *value || setting->type == SETTING_SECRET;
    setting_origins[setting - setting_table] = origin;
    if (!setting_parse(setting, value))
        describe_malformed(setting, value, complaint);
    else if (!describe_absurd(setting, complaint))
        return;
    complain_about(reading, origin, complaint);
}

static void read_variable(struct reading *reading, const char *entry)
{
    const char *equals = strchrnul(entry, '=');
    const char *value = *equals ? equals + 1 : "";
    char name[NAME_SIZE];

    copy_printable(name, sizeof name, entry, equals - entry);

    const struct setting *setting = recognise(reading, name, value, (struct setting_origin){0});
    /* A script's empty variable must not undo a file's off switch. */
    if (setting && (*value || setting->type == SETTING_SECRET))
        apply(reading, setting, value, (struct setting_origin){0});
}

/* A file may have a name in any case, and without the prefix. */
static void spell_out(const char *typed, char name[NAME_SIZE])
{
    size_t prefix = strlen(memcpy(name, SETTING_PREFIX, sizeof SETTING_PREFIX));

    typed += strncasecmp(typed, SETTING_PREFIX, prefix) == 0 ? prefix : 0;
    copy_printable(name + prefix, NAME_SIZE - prefix, typed, strlen(typed));
    for (; *name; name++)
        *name = (char)(*name >= 'a' && *name <= 'z' ? *name - 'a' + 'A' : *name);
}

/* Within a file the last line counts, as in a shell's. */
static void read_lines(struct reading *reading, struct settings_file *file, const char *path)
{
    struct {
        const char *value;
        unsigned line;
    } last[SETTINGS_MAX] = {0};
    char name[NAME_SIZE];

    for (const char *typed, *value; settings_file_next(file, &typed, &value);) {
        struct setting_origin origin = {path, file->line, true};

        spell_out(typed, name);

        const struct setting *setting = recognise(reading, name, value, origin);
        if (setting && setting->type == SETTING_SECRET) {
            complain_about(
                reading, origin,
                "SHUNT_SECRET is ignored here, where others may read it; use SHUNT_SECRET_FILE");
        } else if (setting) {
            last[setting - setting_table].value = value;
            last[setting - setting_table].line = file->line;
        }
    }

    /* Where the administrator has turned Shunt off, a user's file does not turn it on. */
    long transports = setting_named("SHUNT_TRANSPORTS") - setting_table;
    if (strcmp(path, SETTINGS_SYSTEM_FILE) == 0 && setting_origins[transports].file &&
        last[transports].value && *last[transports].value &&
        setting_leaves_no_transport(last[transports].value))
        reading->decided &= ~(1ULL << transports);
    for (unsigned i = 0; i < SETTINGS_MAX; i++)
        if (last[i].value)
            apply(reading, &setting_table[i], last[i].value,
                  (struct setting_origin){path, last[i].line, true});
}

/* A file that cannot be read may be the one that turns Shunt off. */
static void read_file(struct reading *reading, const char *path, bool must_be_own)
{
    static struct settings_file file;
    const char *fault = settings_file_open(&file, path, must_be_own);
    char complaint[PATH_MAX + COMPLAINT_SIZE];

    if (file.rest)
        read_lines(reading, &file, path);
    if (!fault)
        return;
    snprintf(complaint, sizeof complaint, "%s: %s; every connection stays on TCP", path, fault);
    complain_about(reading, (struct setting_origin){0}, complaint);
    reading->must_stay_off = true;
}

static void read_files(struct reading *reading)
{
    static char own[PATH_MAX];

    if (settings.home[0] &&
        snprintf(own, sizeof own, "%s" SETTINGS_USER_FILE, settings.home) < PATH_MAX)
        read_file(reading, own, true);
    read_file(reading, SETTINGS_SYSTEM_FILE, false);
}

static void remember_home(char *const *environment)
{
    for (; environment && *environment; environment++) {
        if (value_starts_with(*environment, "HOME=")) {
            value_trim(*environment + strlen("HOME="), settings.home, sizeof settings.home);
            return;
        }
    }
}

static void read_environment(struct reading *reading, char *const *environment)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (setting->initial)
            setting_parse(setting, setting->initial);
    }
    remember_home(environment);
    for (; environment && *environment; environment++)
        if (value_starts_with(*environment, SETTING_PREFIX))
            read_variable(reading, *environment);
}

static unsigned finish(const struct reading *reading)
{
    if (reading->must_stay_off)
        settings.transports.count = 0;
    return reading->complaints;
}

unsigned settings_read(char *const *environment, void (*complain)(const char *complaint))
{
    struct reading reading = {.complain = complain};

    read_environment(&reading, environment);
    read_files(&reading);
    return finish(&reading);
}

static void complain_on_stderr(const char *complaint)
{
    char line[PATH_MAX + COMPLAINT_SIZE + 64];
    int length = snprintf(line, sizeof line, "shunt[%d]: warn: %s\n", getpid(), complaint);
    int protocol = 0;

    /* An inetd-style server's stderr is its connection, which carries nothing of ours. */
    syscall(SYS_getsockopt, STDERR_FILENO, SOL_SOCKET, SO_PROTOCOL, &protocol,
            &(socklen_t){sizeof protocol});
    if (protocol != IPPROTO_TCP)
        syscall(SYS_write, STDERR_FILENO, line, length);
}

void settings_load(char *const *environment)
{
    struct reading reading = {.complain = complain_on_stderr};
    int saved_errno = errno;

    /* The caller of a setuid program must not choose the files that it writes. */
    read_environment(&reading, getauxval(AT_SECURE) ? NULL : environment);
    /* Off means no system call. */
    if (settings.transports.count)
        read_files(&reading);
    finish(&reading);
    errno = saved_errno;
}

bool settings_are_off_in(char *const *environment)
{
    static const char prefix[] = "SHUNT_TRANSPORTS=";

    for (; environment && *environment; environment++)
        if (value_starts_with(*environment, prefix) &&
            setting_leaves_no_transport(*environment + strlen(prefix)))
            return true;
    return false;
}

bool settings_stats_dir_is_temporary(void)
{
    return strstr(settings.stats_dir, "/" STATS_TEMPORARY_PREFIX);
}

bool settings_allow_transport(enum shunt_path path)
{
    for (unsigned i = 0; i < settings.transports.count; i++) {
        if (settings.transports.paths[i] == path)
            return true;
    }
    return false;
}

bool settings_allow_rdma(void)
{
    return settings_allow_transport(SHUNT_PATH_VERBS) ||
           settings_allow_transport(SHUNT_PATH_RSOCKET);
}

bool settings_allow_port(const char *device, unsigned port)
{
    for (unsigned i = 0; i < settings.devices.count; i++) {
        const struct listed_device *listed = &settings.devices.entries[i];

        if (strcmp(listed->name, device) == 0 && (!port || !listed->port || listed->port == port))
            return true;
    }
    return settings.devices.count == 0;
}

bool settings_allow_routing_to(const struct endpoint *address)
{
    return endpoint_is_private(address) || rules_contain_address(&settings.subnets, address);
}

uint8_t settings_traffic_class(uint8_t hosts)
{
    return settings.dscp == DSCP_AUTO ? hosts : (uint8_t)(settings.dscp << 2);
}

const char *settings_run_dir(void)
{
    return settings.run_dir[0] ? settings.run_dir : RUN_DIR_DEFAULT;
}
