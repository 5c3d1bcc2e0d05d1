#include "config/settings_complaints.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "config/settings_values.h"

#define ALL_ON_TCP "every connection stays on TCP"

enum { SHOWN_VALUE_SIZE = 120, SMALLEST_USEFUL_POOL = 64 * 1024 };

void copy_printable(char *copy, size_t size, const char *text, size_t length)
{
    size_t kept = length < size ? length : size - 1;

    for (size_t i = 0; i < kept; i++)
        copy[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    copy[kept] = '\0';
    if (kept < length)
        memset(copy + kept - 3, '.', 3);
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
        if (value_starts_with(name, setting->name) ||
            (strlen(name) > sizeof SETTING_PREFIX + 1 && value_starts_with(setting->name, name)))
            related = setting;
    }
    return misspelt ? misspelt : related;
}

/* What people guess that the switch is called. */
static bool says_off(const char *name, const char *value)
{
    char trimmed[VALUE_ITEM_SIZE] = "";
    bool on = true;

    value_trim(value, trimmed, sizeof trimmed);
    value_boolean(trimmed, &on);
    return value_is(name + strlen(SETTING_PREFIX),
                    on ? "off disable disabled" : "on enable enabled shunt");
}

/* A line may be in another file's syntax: shunt.deny=22, or Environment=SHUNT_DENY=22. */
static const struct setting *switch_within(const char *name, const char *value)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (setting_fails_closed(setting) &&
            (strstr(name, setting->name + strlen(SETTING_PREFIX)) || strstr(value, setting->name)))
            return setting;
    return says_off(name, value) ? setting_named("SHUNT_TRANSPORTS") : NULL;
}

/* The value stays unsaid: the name may be a misspelling of SHUNT_SECRET. */
bool describe_unknown(const char *name, const char *value, char complaint[COMPLAINT_SIZE])
{
    const struct setting *meant = switch_within(name, value) ?: near_miss(name);
    bool closed = meant && setting_fails_closed(meant);
    int length = snprintf(complaint, COMPLAINT_SIZE, "%s is not a setting%s; ", name,
                          closed ? ", so " ALL_ON_TCP : " and is ignored");

    if (meant)
        snprintf(complaint + length, COMPLAINT_SIZE - length, "did you mean %s (%s)?", meant->name,
                 meant->valid);
    for (const struct setting *each = setting_table;
         !meant && each->name && length < COMPLAINT_SIZE; each++)
        length += snprintf(complaint + length, COMPLAINT_SIZE - length, "%s%s",
                           each == setting_table ? "the settings are " : ", ", each->name);
    return closed;
}

void describe_malformed(const struct setting *setting, const char *value,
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
    snprintf(complaint, COMPLAINT_SIZE, "%s=\"%s\" is not valid%s: expected %s; %s%s",
             setting->name, shown,
             value_has_typography(value) ? ", as it has a typographic quote, dash or space" : "",
             setting->valid, closed ? ALL_ON_TCP : "using the default, ",
             closed ? "" : setting_default(setting));
}

bool describe_absurd(const struct setting *setting, char complaint[COMPLAINT_SIZE])
{
    uint64_t size = settings.pool_max;

    if (setting->field != &settings.pool_max || size >= SMALLEST_USEFUL_POOL)
        return false;
    snprintf(complaint, COMPLAINT_SIZE,
             "%s is only %" PRIu64
             " bytes, so few connections or none can upgrade; a size needs its unit, as in 256M",
             setting->name, size);
    return true;
}
