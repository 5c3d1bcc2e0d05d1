/* shunt config: every setting, with its value, default and meaning. */
#include "cli/command.h"
#include "cli/output/json.h"
#include "cli/output/setting_text.h"
#include "cli/output/text.h"
#include "config/settings_file.h"

static char *shown_value(const struct setting *setting)
{
    if (setting->type == SETTING_SECRET && settings.secret_given)
        return new_text("(hidden)");
    return setting_text(setting);
}

static char *source_of(const struct setting *setting)
{
    const struct setting_origin *origin = setting_origin(setting);

    if (origin->file)
        return new_text("%s, line %u", origin->file, origin->line);
    return new_text("%s", origin->is_given ? "environment" : "default");
}

static void print_setting(const struct setting *setting)
{
    char *value = shown_value(setting);
    char *shown = printable(value ? value : "(not set)");
    char *source = source_of(setting);

    printf("%s%s = %s\n    %s.\n    From: %s. Default: %s. Valid: %s.\n",
           setting == setting_table ? "" : "\n", setting->name, shown, setting->meaning, source,
           setting_default(setting), setting->valid);
    free(source);
    free(shown);
    free(value);
}

static void print_json(void)
{
    struct json json = {.out = stdout};

    json_begin_object(&json, NULL);
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *value = shown_value(setting);
        char *source = source_of(setting);

        json_begin_object(&json, setting->name);
        json_text(&json, "value", value);
        json_bool(&json, "given", setting_origin(setting)->is_given);
        json_text(&json, "source", source);
        json_text(&json, "default", setting_default(setting));
        json_text(&json, "valid", setting->valid);
        json_text(&json, "meaning", setting->meaning);
        json_end_object(&json);
        free(source);
        free(value);
    }
    json_end_object(&json);
}

static int config_main(int argc, char **argv)
{
    bool json = false;

    for (int option; (option = next_option(argc, argv));)
        json |= option == 'j';
    expect_no_more_operands(argc, argv);

    bool sound = load_settings();

    if (json) {
        print_json();
    } else {
        for (const struct setting *setting = setting_table; setting->name; setting++)
            print_setting(setting);
    }
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command config_command = {
    .name = "config",
    .operands = "",
    .summary = "List every setting with its value, default and meaning",
    .details = "Settings come from the environment, then ~" SETTINGS_USER_FILE
               ", then\n" SETTINGS_SYSTEM_FILE ". Values are shown as Shunt understood them.\n\n"
               "Exit status: 1 if a setting is unknown or malformed.\n",
    .options = {{'j', "json", NULL, "Print JSON"}},
    .main = config_main,
};
