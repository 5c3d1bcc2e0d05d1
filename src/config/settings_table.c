#include "config/settings_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/settings_values.h"

#define VALID_RULES                                                                                \
    "all, none, or up to 32 each of subnets, ports and program names (not host names), such as "   \
    "10.0.0.0/8, "                                                                                 \
    "7000-7100, java"
#define VALID_PATH "a path of under 4096 bytes"

const struct setting setting_table[] = {
    {"SHUNT_TRANSPORTS", SETTING_TRANSPORTS, &settings.transports, "shm,verbs,rsocket", NULL,
     "none, or a list of shm, verbs and rsocket",
     "The transports to use, by preference; none turns Shunt off"},
    {"SHUNT_AFTER", SETTING_COUNT, &settings.after, "32", NULL, "a whole number",
     "I/O calls before a connection qualifies (a large transfer qualifies at once); 0 means at "
     "connect or accept"},
    {"SHUNT_WAIT_MS", SETTING_MILLISECONDS, &settings.wait_ms, "0", NULL,
     "milliseconds up to an hour, such as 500 or 2s",
     "How long a first send waits for the upgrade, for tests and trials"},
    {"SHUNT_SECRET", SETTING_SECRET, settings.secret, NULL, "read from a file",
     "16 to 1024 characters", "The cluster's secret, which the RDMA transports need"},
    {"SHUNT_SECRET_FILE", SETTING_PATH, settings.secret_file, NULL,
     "~/.config/shunt/secret, then /etc/shunt/secret", VALID_PATH,
     "The file that holds the secret; a world-readable one is refused"},
    {"SHUNT_POOL_MAX", SETTING_SIZE, &settings.pool_max, "256M", NULL,
     "a size, such as 64M or 6 GiB", "The cap on buffer memory per process"},
    {"SHUNT_SPIN_US", SETTING_SPIN, &settings.spin_us, "auto", NULL,
     "auto, or microseconds up to a second",
     "How long a waiting thread spins before it sleeps; auto spins only while that pays"},
    {"SHUNT_ALLOW", SETTING_ALLOW, &settings.allow, NULL, "all", VALID_RULES,
     "Accelerate only connections that match one entry of each kind listed"},
    {"SHUNT_DENY", SETTING_DENY, &settings.deny, NULL, "none", VALID_RULES,
     "Leave on TCP the connections that match any entry"},
    {"SHUNT_SUBNETS", SETTING_SUBNETS, &settings.subnets, NULL, "none",
     "none, or up to 32 subnets, such as 10.1.0.0/16, fd00::/8",
     "Where to look for peers, besides attached subnets and private addresses"},
    {"SHUNT_DEVICE", SETTING_DEVICES, &settings.devices, NULL, "any",
     "any, or up to 32 devices with optional ports, such as mlx5_0:1, mlx5_1",
     "The RDMA devices and ports to choose from"},
    {"SHUNT_DSCP", SETTING_DSCP, &settings.dscp, "auto", NULL,
     "auto, or 0 to 63, which is a quarter of a ToS byte, or a name such as AF31",
     "The traffic class of RoCE packets; auto takes the host's own for RDMA"},
    {"SHUNT_MTU", SETTING_MTU, &settings.mtu, "auto", NULL,
     "auto, 256, 512, 1024, 2048 or 4096, which is RDMA's own size and not Ethernet's",
     "The largest RDMA packet; auto takes the largest that the path carries"},
    {"SHUNT_PKEY", SETTING_PKEY, &settings.pkey, "any", NULL, "any, or a key such as 0x8001",
     "The InfiniBand partition to use"},
    {"SHUNT_SERVICE_LEVEL", SETTING_SERVICE_LEVEL, &settings.service_level, "0", NULL, "0 to 15",
     "The service level on InfiniBand, or the priority on a RoCE VLAN"},
    {"SHUNT_ACK_TIMEOUT_MS", SETTING_ACK_TIMEOUT, &settings.ack_timeout_ms, "250", NULL,
     "milliseconds from 1 to a minute, such as 60 or 1s",
     "How long a device waits for an acknowledgement before it sends again"},
    {"SHUNT_RETRIES", SETTING_RETRIES, &settings.retries, "6", NULL, "0 to 7",
     "How often a device sends again before its link fails"},
    {"SHUNT_PORTS", SETTING_PORTS, &settings.ports, NULL, "any",
     "any, or a range of ports, such as 7000-7100",
     "The TCP ports on which to accept control channels from other hosts, for firewalls"},
    {"SHUNT_RUN_DIR", SETTING_PATH, settings.run_dir, NULL, RUN_DIR_DEFAULT ", if it exists",
     VALID_PATH, "A directory that lets containers on one host share memory"},
    {"SHUNT_LOG", SETTING_LOG_LEVEL, &settings.log, "warn", NULL, "off, error, warn, info or debug",
     "How much to log"},
    {"SHUNT_LOG_FILE", SETTING_PATH, settings.log_file, NULL, "standard error", VALID_PATH,
     "The file to append the log to"},
    {"SHUNT_STATS", SETTING_BOOLEAN, &settings.stats, "on", NULL, "on or off",
     "Whether to publish counters for the shunt command"},
    {"SHUNT_STATS_DIR", SETTING_PATH, settings.stats_dir, NULL, "in memory only", VALID_PATH,
     "A directory in which to keep counters, where they outlive their process"},
    {"SHUNT_STATS_COPY", SETTING_PATH, settings.stats_copy, NULL, "none", VALID_PATH,
     "A second such directory, used only where it exists; the command sets it for executors"},
    {"SHUNT_REPORT", SETTING_BOOLEAN, &settings.report, "off", NULL, "on or off",
     "Whether to write the counters to the log for shunt report, as the levels from info do"},
    {"SHUNT_ROLE", SETTING_NAME, settings.role, NULL, "from the command line",
     "a name of under 64 bytes", "What shunt report calls this process"},
    {"SHUNT_ESTIMATE", SETTING_BOOLEAN, &settings.estimate, "off", NULL, "on or off",
     "Whether to leave every connection on TCP, and measure what socket calls cost"},
    {0},
};

_Static_assert(sizeof setting_table / sizeof *setting_table <= SETTINGS_MAX, "each needs a bit");

const char *const log_level_names[] = {"off", "error", "warn", "info", "debug"};

static enum shunt_path transport_named(const char *name)
{
    for (enum shunt_path path = SHUNT_PATH_SHM; path <= SHUNT_PATH_RSOCKET; path++) {
        if (value_is(name, shunt_path_name(path)))
            return path;
    }
    return SHUNT_PATH_TCP;
}

static bool parse_transports(const char *text, struct transport_list *transports)
{
    struct transport_list list = {0};
    char item[VALUE_ITEM_SIZE];
    unsigned listed = 0;

    if (value_is(text, "none off no false 0 tcp")) {
        *transports = list;
        return true;
    }
    while (value_next_item(&text, item)) {
        enum shunt_path path = transport_named(item);

        if (path == SHUNT_PATH_TCP)
            return false;
        if (!(listed & 1U << path))
            list.paths[list.count++] = path;
        listed |= 1U << path;
    }
    if (list.count > 0)
        *transports = list;
    return list.count > 0;
}

static bool parse_spin(const char *text, int64_t *spin_us)
{
    uint64_t duration = 0;

    if (value_is(text, "auto"))
        *spin_us = SPIN_AUTO;
    else if (value_is(text, "off none") || value_duration(text, MICROSECOND, SECOND, &duration))
        *spin_us = (int64_t)duration;
    else
        return false;
    return true;
}

static bool parse_log_level(const char *text, enum log_level *level)
{
    static const char *const synonyms[] = {"none no false 0", "errors", "warning warnings", "", ""};

    for (enum log_level each = LOG_LEVEL_OFF; each <= LOG_LEVEL_DEBUG; each++) {
        if (value_is(text, log_level_names[each]) || value_is(text, synonyms[each])) {
            *level = each;
            return true;
        }
    }
    return false;
}

static bool parse_list(const char *text, struct rules *rules,
                       bool (*add)(struct rules *rules, const char *item))
{
    char item[VALUE_ITEM_SIZE];

    while (value_next_item(&text, item)) {
        if (!add(rules, item)) {
            rules->subnet_count = rules->port_count = rules->program_count = 0;
            return false;
        }
    }
    return true;
}

static bool parse_rules(const char *text, struct rules *rules, bool allow)
{
    if (value_is(text, "all any *"))
        rules->refuse_all = !allow;
    else if (value_is(text, "none"))
        rules->refuse_all = allow;
    else
        return parse_list(text, rules, rules_add);
    return true;
}

static bool parse_ports(const char *text, struct port_range *ports)
{
    char range[VALUE_ITEM_SIZE];
    char extra[VALUE_ITEM_SIZE];

    if (value_is(text, "any auto 0"))
        return true;
    return value_next_item(&text, range) && !value_next_item(&text, extra) &&
           port_range_parse(range, ports);
}

static bool add_device(struct device_list *list, const char *item)
{
    const char *separator =
        strpbrk(item, ":/"); /* UCX and NCCL write mlx5_0:1, and `rdma` mlx5_0/1 */
    size_t length = separator ? (size_t)(separator - item) : strlen(item);
    uint64_t port = 0;

    if (length == 0 || length >= DEVICE_NAME_SIZE || list->count == DEVICES_LISTED_MAX ||
        strpbrk(item, "^=*") ||
        (separator && (!value_count(separator + 1, UINT8_MAX, &port) || port == 0)))
        return false;

    struct listed_device *listed = &list->entries[list->count++];

    snprintf(listed->name, sizeof listed->name, "%.*s", (int)length, item);
    listed->port = (uint8_t)port;
    return true;
}

static bool parse_devices(const char *text, struct device_list *list)
{
    char item[VALUE_ITEM_SIZE];

    if (value_is(text, "any auto all *"))
        return true;
    while (value_next_item(&text, item)) {
        if (!add_device(list, item)) {
            list->count = 0;
            return false;
        }
    }
    return list->count > 0;
}

/* Switches name the common ones: CSx is 8x, and AFxy is 8x + 2y. */
static bool parse_dscp(const char *text, uint64_t *dscp)
{
    enum { DSCP_MAX = 63, EXPEDITED = 46 };
    uint64_t digits = 0;

    if (value_is(text, "auto"))
        *dscp = DSCP_AUTO;
    else if (value_is(text, "ef"))
        *dscp = EXPEDITED;
    else if (strncasecmp(text, "cs", 2) == 0 && value_count(text + 2, 7, &digits))
        *dscp = 8 * digits;
    else if (value_is(text, "af11 af12 af13 af21 af22 af23 af31 af32 af33 af41 af42 af43"))
        *dscp = 8 * (uint64_t)(text[2] - '0') + 2 * (uint64_t)(text[3] - '0');
    else
        return value_count(text, DSCP_MAX, dscp);
    return true;
}

static bool parse_mtu(const char *text, uint64_t *mtu)
{
    uint64_t bytes = 0;

    if (!value_is(text, "auto") &&
        (!value_size(text, &bytes) || bytes < 256 || bytes > 4096 || bytes & (bytes - 1)))
        return false;
    *mtu = bytes;
    return true;
}

/* Subnet managers write a key in hexadecimal, with or without the bit for full membership. */
static bool parse_pkey(const char *text, uint64_t *pkey)
{
    enum { PARTITION_BITS = 0x7fff };
    char *end = NULL;
    unsigned long key = strtoul(text, &end, 16);

    if (value_is(text, "any auto"))
        key = 0;
    else if (strncasecmp(text, "0x", 2) != 0 || *end || key > UINT16_MAX || !(key & PARTITION_BITS))
        return false;
    *pkey = key & PARTITION_BITS;
    return true;
}

static bool parse_ack_timeout(const char *text, uint64_t *timeout_ms)
{
    enum { MINUTE_MS = 60 * 1000 };
    uint64_t duration = 0;

    if (!value_duration(text, MILLISECOND, MINUTE_MS, &duration) || duration == 0)
        return false;
    *timeout_ms = duration;
    return true;
}

/* Makes it absolute now, since the program may change directory before the path is used. */
static bool parse_path(const char *text, char *path)
{
    char directory[PATH_MAX];
    int length;

    /* The caller of a setuid program chooses its directory. */
    if (text[0] != '/' && getauxval(AT_SECURE))
        return false;
    if (strncmp(text, "~/", 2) == 0 && settings.home[0])
        length = snprintf(path, PATH_MAX, "%s%s", settings.home, text + 1);
    else if (text[0] != '/' && syscall(SYS_getcwd, directory, sizeof directory) > 0)
        length = snprintf(path, PATH_MAX, "%s/%s", directory, text);
    else
        length = snprintf(path, PATH_MAX, "%s", text);
    if (length >= PATH_MAX)
        path[0] = '\0';
    return length < PATH_MAX;
}

/* It is kept as given: secret_read cleans and judges it, as it does a file. */
static bool parse_secret(const char *text, char *secret)
{
    size_t length = strlen(text);

    settings.secret_given = true;
    settings.secret_too_long = length > SECRET_MAX;
    if (!settings.secret_too_long)
        memcpy(secret, text, length + 1);
    return !settings.secret_too_long;
}

static bool parse_trimmed(const struct setting *setting, const char *text)
{
    enum { HOUR_MS = 3600 * 1000, SERVICE_LEVEL_MAX = 15, RETRIES_MAX = 7 };

    switch (setting->type) {
    case SETTING_TRANSPORTS:
        return parse_transports(text, setting->field);
    case SETTING_COUNT:
        return value_count(text, INT64_MAX, setting->field);
    case SETTING_MILLISECONDS:
        return value_duration(text, MILLISECOND, HOUR_MS, setting->field);
    case SETTING_SIZE:
        return value_size(text, setting->field);
    case SETTING_SPIN:
        return parse_spin(text, setting->field);
    case SETTING_LOG_LEVEL:
        return parse_log_level(text, setting->field);
    case SETTING_BOOLEAN:
        return value_boolean(text, setting->field);
    case SETTING_ALLOW:
    case SETTING_DENY:
        return parse_rules(text, setting->field, setting->type == SETTING_ALLOW);
    case SETTING_SUBNETS:
        return value_is(text, "none") || parse_list(text, setting->field, rules_add_subnet);
    case SETTING_PORTS:
        return parse_ports(text, setting->field);
    case SETTING_DEVICES:
        return parse_devices(text, setting->field);
    case SETTING_DSCP:
        return parse_dscp(text, setting->field);
    case SETTING_MTU:
        return parse_mtu(text, setting->field);
    case SETTING_PKEY:
        return parse_pkey(text, setting->field);
    case SETTING_SERVICE_LEVEL:
        return value_count(text, SERVICE_LEVEL_MAX, setting->field);
    case SETTING_ACK_TIMEOUT:
        return parse_ack_timeout(text, setting->field);
    case SETTING_RETRIES:
        return value_count(text, RETRIES_MAX, setting->field);
    case SETTING_PATH:
        return parse_path(text, setting->field);
    case SETTING_NAME:
        return strlen(text) < SETTING_NAME_SIZE &&
               snprintf(setting->field, SETTING_NAME_SIZE, "%s", text) > 0;
    case SETTING_SECRET:
        break;
    }
    return false;
}

bool setting_parse(const struct setting *setting, const char *text)
{
    char trimmed[PATH_MAX];

    if (setting->type == SETTING_SECRET)
        return parse_secret(text, setting->field);
    if (value_trim(text, trimmed, sizeof trimmed) &&
        (!trimmed[0] || parse_trimmed(setting, trimmed)))
        return true;
    if (setting->type == SETTING_TRANSPORTS)
        settings.transports.count = 0;
    else if (setting_fails_closed(setting))
        ((struct rules *)setting->field)->refuse_all = true;
    return false;
}

bool setting_leaves_no_transport(const char *text)
{
    struct transport_list list = {0};
    char trimmed[PATH_MAX];

    return !value_trim(text, trimmed, sizeof trimmed) ||
           (trimmed[0] && !(parse_transports(trimmed, &list) && list.count));
}

/* These keep traffic away from Shunt. Ignoring a mistyped one would accelerate that traffic. */
bool setting_fails_closed(const struct setting *setting)
{
    return setting->type == SETTING_TRANSPORTS || setting->type == SETTING_ALLOW ||
           setting->type == SETTING_DENY;
}

const char *setting_default(const struct setting *setting)
{
    return setting->initial ? setting->initial : setting->unset;
}

const struct setting *setting_named(const char *name)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (strcmp(name, setting->name) == 0)
            return setting;
    }
    return NULL;
}
