#include "config/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/settings_table.h"
#include "config/settings_values.h"

enum { COMPLAINT_SIZE = 512, NAME_SIZE = 48, SHOWN_VALUE_SIZE = 120 };

struct settings settings;

static bool starts_with(const char *text, const char *prefix)
{
    return text[0] == prefix[0] && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Copies `length` bytes, or as many as fit, so that they stay on one line of a terminal. */
static void copy_printable(char *copy, size_t size, const char *text, size_t length)
{
    size_t kept = length < size ? length : size - 1;

    for (size_t i = 0; i < kept; i++)
        copy[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    copy[kept] = '\0';
    if (kept < length)
        memset(copy + kept - 3, '.', 3);
}

static const struct setting *setting_named(const char *name)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (strcmp(name, setting->name) == 0)
            return setting;
    }
    return NULL;
}

/* A slip of the fingers (SHUNT_DNEY), or else a word too few or too many (SHUNT_LOG_LEVEL). */
static const struct setting *near_miss(const char *name)
{
    const struct setting *misspelt = NULL;
    const struct setting *related = NULL;
    unsigned best = 3;

    for (const struct setting *setting = setting_table; setting->name; setting++) {
        unsigned distance = value_distance(name, setting->name);

        if (distance < best) {
            best = distance;
            misspelt = setting;
        }
        if (starts_with(name, setting->name) ||
            (strlen(name) > sizeof SETTING_PREFIX + 1 && starts_with(setting->name, name)))
            related = setting;
    }
    return misspelt ? misspelt : related;
}

/* The value stays unsaid: the name may be a misspelling of SHUNT_SECRET. */
static void describe_unknown(const char *name, char complaint[COMPLAINT_SIZE])
{
    const struct setting *meant = near_miss(name);
    int length = snprintf(complaint, COMPLAINT_SIZE, "%s is not a setting and is ignored; ", name);

    if (meant) {
        snprintf(complaint + length, COMPLAINT_SIZE - length, "did you mean %s (%s)?", meant->name,
                 meant->valid);
        return;
    }
    for (const struct setting *each = setting_table; each->name && length < COMPLAINT_SIZE; each++)
        length += snprintf(complaint + length, COMPLAINT_SIZE - length, "%s%s",
                           each == setting_table ? "the settings are " : ", ", each->name);
}

static void describe_malformed(const struct setting *setting, const char *value,
                               char complaint[COMPLAINT_SIZE])
{
    char shown[SHOWN_VALUE_SIZE];
    bool closed = setting_fails_closed(setting);

    if (setting->type == SETTING_SECRET) {
        snprintf(complaint, COMPLAINT_SIZE, "%s is too long: expected %s; RDMA is off",
                 setting->name, setting->valid);
        return;
    }
    copy_printable(shown, sizeof shown, value, strlen(value));
    snprintf(complaint, COMPLAINT_SIZE, "%s=\"%s\" is not valid: expected %s; %s%s", setting->name,
             shown, setting->valid,
             closed ? "every connection stays on TCP" : "using the default, ",
             closed ? "" : setting_default(setting));
}

/* Applies one NAME=VALUE. As with getenv, the first of a name counts: `*seen` has a bit each. */
static bool apply(const char *entry, uint64_t *seen, char complaint[COMPLAINT_SIZE])
{
    const char *equals = strchrnul(entry, '=');
    const char *value = *equals ? equals + 1 : "";
    char name[NAME_SIZE];

    copy_printable(name, sizeof name, entry, equals - entry);

    const struct setting *setting = setting_named(name);

    if (!setting) {
        describe_unknown(name, complaint);
        return strcmp(name, "SHUNT_BUILD") == 0; /* it tells Shunt's own scripts where to build */
    }

    uint64_t bit = 1ULL << (setting - setting_table);
    bool repeated = *seen & bit;

    *seen |= bit;
    if (repeated || setting_parse(setting, value))
        return true;
    describe_malformed(setting, value, complaint);
    return false;
}

static void remember_home(char *const *environment)
{
    for (; *environment; environment++) {
        if (starts_with(*environment, "HOME=")) {
            value_trim(*environment + strlen("HOME="), settings.home, sizeof settings.home);
            return;
        }
    }
}

unsigned settings_read(char *const *environment, void (*complain)(const char *complaint))
{
    char complaint[COMPLAINT_SIZE];
    unsigned complaints = 0;
    uint64_t seen = 0;

    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (setting->initial)
            setting_parse(setting, setting->initial);
    }
    if (!environment)
        return 0;
    remember_home(environment);
    for (; *environment; environment++) {
        if (!starts_with(*environment, SETTING_PREFIX) || apply(*environment, &seen, complaint))
            continue;
        complaints++;
        if (complain)
            complain(complaint);
    }
    return complaints;
}

static void complain_on_stderr(const char *complaint)
{
    char line[COMPLAINT_SIZE + 64];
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
    int saved_errno = errno;

    /* The caller of a setuid program must not choose the files that it writes. */
    settings_read(getauxval(AT_SECURE) ? NULL : environment, complain_on_stderr);
    errno = saved_errno;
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

uint8_t settings_traffic_class(void)
{
    return (uint8_t)(settings.dscp << 2);
}
