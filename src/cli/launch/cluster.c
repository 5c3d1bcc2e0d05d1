#include "cli/launch/cluster.h"

#include <string.h>

#include "cli/command.h"
#include "cli/counters/role.h"
#include "cli/output/setting_text.h"
#include "config/settings_values.h"
#include "util/compiler.h"

#define PRELOAD ".LD_PRELOAD="

const char *const spark_prefixes[] = {"spark.executorEnv.", "spark.yarn.appMasterEnv.",
                                      "spark.kubernetes.driverEnv."};

/* The length of what comes before the variable's name in an option that preloads Shunt; or 0. */
static size_t preload_prefix(const char *word)
{
    const char *found = strstr(word, PRELOAD);

    return found && strstr(found, "libshunt") ? (size_t)(found + 1 - word) : 0;
}

static bool is_quoted(const char *word)
{
    return strcspn(word, " \t\n") < preload_prefix(word);
}

static bool is_spark(const char *program)
{
    return value_is(basename(program), "spark-submit spark-shell spark-sql pyspark");
}

/* `flag` is the word before each, such as --conf, or NULL if the prefix holds it. */
static void add_option(char ***words, const char *flag, const char *prefix, const char *name,
                       const char *value)
{
    if (flag)
        add_word(words, new_text("%s", flag));
    add_word(words, new_text("%s%s=%s", prefix, name, value));
}

static void add_options(char ***words, const char *flag, const char *prefix,
                        const char *const *names)
{
    if (strstr(prefix, spark_prefixes[0]))
        add_option(words, flag, prefix, "SHUNT_ROLE", ROLE_EXECUTOR);
    if (!setting_origin(setting_named("SHUNT_REPORT"))->is_given)
        add_option(words, flag, prefix, "SHUNT_REPORT", "on");
    for (; *names; names++)
        if (getenv(*names))
            add_option(words, flag, prefix, *names, getenv(*names));
}

char *preload_beside(const char *others, const char *ours)
{
    char *list = new_text("%s", others ? others : "");
    char *rest = list;
    char *kept = new_text("%s", "");

    for (const char *entry; (entry = strsep(&rest, ": "));) {
        char *before = kept;

        if (!*entry || strstr(entry, "libshunt") || strstr(ours, entry))
            continue;
        kept = new_text("%s%s:", before, entry);
        free(before);
    }

    char *all = new_text("%s%s", kept, ours);
    free(kept);
    free(list);
    return all;
}

/* The last of two options wins, so each that sets the same LD_PRELOAD gets the libraries of all. */
static char *with_every_preload(const char *word, char *const *command)
{
    const char *value = strstr(word, PRELOAD) + strlen(PRELOAD);
    const char *key = word + (value_starts_with(word, "--conf=") ? strlen("--conf=") : 0);
    char *property = new_text("%.*s", (int)(value - key), key);
    char *all = new_text("%s", value);

    for (; *command; command++) {
        const char *found = strpbrk(*command, " \t\n") ? NULL : strstr(*command, property);
        char *before = all;

        if (!found)
            continue;
        found += strlen(property);
        all = strstr(found, "libshunt") ? preload_beside(before, found)
                                        : preload_beside(found, before);
        free(before);
    }

    char *result = new_text("%.*s%s", (int)(value - word), word, all);
    free(property);
    free(all);
    return result;
}

/* For the same reason, the command's own options must take our values too. */
static char *with_our_value(const char *word, char *const *command, const char *const *names)
{
    if (strstr(word, PRELOAD) && !strpbrk(word, " \t\n"))
        return with_every_preload(word, command);
    for (; *names; names++) {
        const char *found = getenv(*names) ? strstr(word, *names) : NULL;
        int length = found ? (int)(found - word + strlen(*names)) : 0;

        if (found > word && found[-1] == '.' && word[length] == '=' && !strpbrk(word, " \t\n"))
            return new_text("%.*s=%s", length, word, getenv(*names));
    }
    return new_text("%s", word);
}

static bool preloads_executors(char *const *command)
{
    for (; *command; command++)
        if (preload_prefix(*command) && strstr(*command, spark_prefixes[0]))
            return true;
    return false;
}

char **cluster_pass_on(char *const *command, const char *const *names)
{
    char **words = NULL;

    add_word(&words, new_text("%s", command[0]));
    /* Its executors may be preloaded by spark-defaults.conf, or by their workers. */
    if (is_spark(command[0]) && !preloads_executors(command))
        for (size_t i = 0; i < COUNT_OF(spark_prefixes); i++)
            add_options(&words, "--conf", spark_prefixes[i], names);
    for (size_t i = 1; command[i]; i++) {
        const char *word = command[i];
        bool has_flag = word[0] != '-' && value_is(command[i - 1], "--conf -c -D");
        char *prefix = new_text("%.*s", (int)preload_prefix(word), word);

        add_word(&words, with_our_value(word, command, names));
        if (prefix[0] && !is_quoted(word) && (has_flag || word[0] == '-'))
            add_options(&words, has_flag ? command[i - 1] : NULL, prefix, names);
        free(prefix);
    }
    return words;
}

bool cluster_options_are_quoted(char *const *command)
{
    for (; *command; command++)
        if (is_quoted(*command))
            return true;
    return false;
}

static bool runs_locally(char *const *command)
{
    for (size_t i = 1; command[i]; i++) {
        const char *master = strcmp(command[i - 1], "--master") == 0 ? command[i] : NULL;

        if (value_starts_with(command[i], "--master="))
            master = command[i] + strlen("--master=");
        if (master && strcspn(master, "[") == strlen("local"))
            return value_starts_with(master, "local");
    }
    return false;
}

enum work cluster_work(char *const *command)
{
    return runs_locally(command)         ? WORK_LOCAL
           : preloads_executors(command) ? WORK_IN_EXECUTORS
                                         : WORK_UNKNOWN;
}
