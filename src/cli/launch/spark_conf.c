/* shunt spark-conf: the Spark properties that put Shunt, as set up here, into a job. */
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/counters/role.h"
#include "cli/counters/survey.h"
#include "cli/launch/cluster.h"
#include "cli/launch/preload.h"
#include "cli/output/json.h"
#include "cli/output/setting_text.h"
#include "config/secret.h"
#include "config/settings_file.h"
#include "config/settings_values.h"
#include "config/vouch_place.h"
#include "util/compiler.h"

#define SHELL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,/:@%"

enum form { FORM_OPTIONS, FORM_PROPERTIES, FORM_JSON };

struct output {
    enum form form;
    struct json json;
    bool needs_eval;
};

static void print_option(struct output *output, const char *key, const char *value)
{
    bool safe = value[strspn(value, SHELL_SAFE)] == '\0';

    output->needs_eval |= !safe;
    printf("--conf %s=%s", key, safe ? "" : "'");
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    fputs(safe ? " " : "' ", stdout);
}

static void print_property(const char *key, const char *value)
{
    printf("%s ", key);
    for (; *value; value++) {
        if (*value == '\\' || (unsigned char)*value < ' ')
            printf("\\u%04x", *value);
        else
            putchar(*value);
    }
    putchar('\n');
}

static void pass_to(struct output *output, const char *prefix, const char *name, const char *value)
{
    char *key = new_text("%s%s", prefix, name);

    if (output->form == FORM_JSON)
        json_text(&output->json, key, value);
    else if (output->form == FORM_PROPERTIES)
        print_property(key, value);
    else
        print_option(output, key, value);
    free(key);
}

/* Spark skips the properties that its cluster has no use for. */
static void pass_variable(struct output *output, const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(spark_prefixes); i++)
        pass_to(output, spark_prefixes[i], name, value);
}

/* Each host has its own file for the system. */
static bool is_passed_on(const struct setting *setting)
{
    const struct setting_origin *origin = setting_origin(setting);

    if (origin->file && strcmp(origin->file, SETTINGS_SYSTEM_FILE) == 0)
        return false;
    if (setting->field == settings.stats_dir && settings_stats_dir_is_temporary())
        return false;
    return origin->is_given && setting->field != settings.secret_file &&
           setting->field != settings.role;
}

/* Under `shunt run`, the setting names a subdirectory that exists only here and now. */
static void leave_branches(char *directory)
{
    char *branch = strstr(directory, "/" SURVEY_BRANCH_PREFIX);

    if (branch)
        *branch = '\0';
}

static void pass_settings(struct output *output)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *value = is_passed_on(setting) ? setting_text(setting) : NULL;

        if (value && setting->field == settings.stats_dir)
            leave_branches(value);
        if (value)
            pass_variable(output, setting->name, value);
        free(value);
    }
}

/* Its path, never the secret. A default is spelt out, since executors may have another HOME. */
static const char *find_secret_file(void)
{
    static struct secret secret;

    if (settings.secret_given)
        say("SHUNT_SECRET is left out, since a command line is public: use a file on every host");
    settings.secret_given = false;

    enum reason reason = secret_read(&secret);

    if (reason && secret.is_out_of_reach && vouch_is_installed())
        return NULL;
    if (reason != REASON_NONE && settings_allow_rdma())
        say("warning: on this host, %s", secret.problem);
    return secret.source[0] ? secret.source : NULL;
}

/* The options would otherwise replace what the job's defaults preload. */
static char *preload_in_defaults(const char *prefix)
{
    static struct settings_file file;
    const char *directory = getenv("SPARK_CONF_DIR");
    char *path = new_text("%s%s/spark-defaults.conf",
                          directory ? directory : getenv("SPARK_HOME") ?: "/opt/spark",
                          directory ? "" : "/conf");
    const char *found = "";

    settings_file_open(&file, path, false);
    for (const char *name, *value; settings_file_next(&file, &name, &value);)
        if (value_starts_with(name, prefix) && strcmp(name + strlen(prefix), "LD_PRELOAD") == 0)
            found = value;
    free(path);
    return new_text("%s", found);
}

static void pass_preload(struct output *output, const char *others, const char *library)
{
    char *ours = preload_beside(others, library);

    for (size_t i = 0; i < COUNT_OF(spark_prefixes); i++) {
        char *usual = preload_in_defaults(spark_prefixes[i]);
        char *all = preload_beside(usual, ours);

        pass_to(output, spark_prefixes[i], "LD_PRELOAD", all);
        free(usual);
        free(all);
    }
    free(ours);
}

/* A relative path starts at a container's directory. */
static const char *path_on_cluster(const char *option, const char *path)
{
    if (!path[0] || path[0] == '~')
        usage_error("%s needs an absolute path on the cluster's hosts, or one within the job's "
                    "directory there, not \"%s\"",
                    option, path);
    return path;
}

static void pass_secret_file(struct output *output, const char *path)
{
    char *spelt_out = new_text("%s%s", strchr(path, '/') ? "" : "./", path);

    pass_variable(output, "SHUNT_SECRET_FILE", spelt_out);
    free(spelt_out);
}

static void choose_form(struct output *output, enum form form)
{
    if (output->form != FORM_OPTIONS && output->form != form)
        usage_error("use either --properties or --json");
    output->form = form;
}

static int spark_conf_main(int argc, char **argv)
{
    struct output output = {.json.out = stdout};
    const char *library = NULL;
    const char *secret_file = NULL;
    const char *others = NULL;

    for (int option; (option = next_option(argc, argv));) {
        if (option == 'l')
            library = path_on_cluster("--library", optarg);
        else if (option == 's')
            secret_file = path_on_cluster("--secret-file", optarg);
        else if (option == 'P')
            others = optarg;
        else
            choose_form(&output, option == 'j' ? FORM_JSON : FORM_PROPERTIES);
    }
    expect_no_more_operands(argc, argv);
    if (!load_settings())
        return EXIT_FAILURE;
    if (!library && !(library = library_path()))
        die(EXIT_FAILURE, "%s; name it with --library", library_problem());
    if (strpbrk(library, ": "))
        die(EXIT_FAILURE, "LD_PRELOAD cannot name %s, which holds a space or a colon", library);
    if (!secret_file)
        secret_file = find_secret_file();

    if (output.form == FORM_JSON)
        json_begin_object(&output.json, NULL);
    pass_preload(&output, others, library);
    if (secret_file)
        pass_secret_file(&output, secret_file);
    pass_settings(&output);
    if (!setting_origin(setting_named("SHUNT_REPORT"))->is_given)
        pass_variable(&output, "SHUNT_REPORT", "on");
    pass_to(&output, spark_prefixes[0], "SHUNT_ROLE", ROLE_EXECUTOR);
    if (output.form == FORM_JSON)
        json_end_object(&output.json);
    if (output.form == FORM_OPTIONS)
        putchar('\n');
    if (output.needs_eval)
        say("some values are quoted, so pass these options through `eval`, or use --properties");
    return EXIT_SUCCESS;
}

const struct command spark_conf_command = {
    .name = "spark-conf",
    .operands = "",
    .summary = "Print spark-submit options that put Shunt into a job",
    .details =
        "    shunt run -- spark-submit $(shunt spark-conf) job.py\n\n"
        "The options reach executors, and the driver in cluster mode on YARN or Kubernetes.\n"
        "`shunt run` covers the driver in client mode. Start a standalone worker and an\n"
        "external shuffle service under Shunt too. The SHUNT_* settings of this user\n"
        "are passed on, except for the secret itself. Every path must exist on every host.\n"
        "On YARN a relative path can name what the job brings with --archives or --files.\n\n"
        "Exit status: 1 if the library is not found, or a setting is faulty.\n",
    .options =
        {
            {'l', "library", "PATH", "Where libshunt.so is on the cluster's hosts (as here)"},
            {'P', "preload", "LIBRARIES", "Preload these too, beside those of spark-defaults.conf"},
            {'s', "secret-file", "PATH", "Where the secret is on the cluster's hosts (as here)"},
            {'p', "properties", NULL, "Print lines for spark-defaults.conf"},
            {'j', "json", NULL, "Print JSON"},
        },
    .main = spark_conf_main,
};
