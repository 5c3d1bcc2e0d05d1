/* The first byte picks a setting, and the rest is its value. */
#include <stdio.h>

#include "config/secret.h"
#include "config/settings_table.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct secret secret;
    char *text = strndup((const char *)data, size);
    struct input input = {(const uint8_t *)text, strlen(text)};
    const struct setting *setting = setting_table;
    char *variable = NULL;

    for (uint64_t steps = take_number(&input, 1) % 32; steps && setting->name; steps--)
        setting++;
    INSIST(asprintf(&variable, "%s%s%.*s", setting->name ? setting->name : "SHUNT_",
                    setting->name ? "=" : "", (int)input.left, input.data) > 0);
    memset(&settings, 0, sizeof settings);
    settings_read((char *[]){variable, NULL}, NULL);
    rules_permit(&settings.allow, &settings.deny, &(struct tuple){0}, "program");
    if (settings.secret_given && secret_read(&secret) == REASON_NONE)
        INSIST(secret.length >= SECRET_MIN && secret.length <= SECRET_MAX);
    free(variable);
    free(text);
    return 0;
}
