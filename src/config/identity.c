#include "config/identity.h"
#include "config/settings_values.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct identity identity_of_program;

/* Options begin with a dash, and their values are paths or lists. */
static const char *class_in(const char *argument)
{
    const char *dot = strrchr(argument, '.');
    const char *name = dot ? dot + 1 : argument;

    return argument[0] != '-' && !strpbrk(argument, "/:=*") && isupper(*name) ? name : NULL;
}

static void read_java_arguments(struct identity *identity, char *const *arguments)
{
    for (size_t i = 1; arguments[i]; i++) {
        const char *name =
            strcmp(arguments[i - 1], "-jar") == 0 ? basename(arguments[i]) : class_in(arguments[i]);

        if (name && !identity->main_class[0]) {
            snprintf(identity->main_class, sizeof identity->main_class, "%s", name);
            identity->is_hadoop = value_starts_with(arguments[i], "org.apache.hadoop.");
        }
        if (strcmp(arguments[i - 1], "--app-id") == 0)
            snprintf(identity->application, sizeof identity->application, "%s", arguments[i]);
    }
}

/* container_[eEPOCH_]CLUSTER_NUMBER_ATTEMPT_SEQUENCE is part of application_CLUSTER_NUMBER. */
static void read_container(struct identity *identity, const char *container)
{
    char cluster[21];
    char number[21];

    if (sscanf(container, "container_%20[0-9]_%20[0-9]", cluster, number) == 2 ||
        sscanf(container, "container_e%*[0-9]_%20[0-9]_%20[0-9]", cluster, number) == 2)
        snprintf(identity->application, sizeof identity->application, "application_%s_%s", cluster,
                 number);
}

void identity_load(char *const *arguments)
{
    struct identity *identity = &identity_of_program;
    const char *in_pod = getenv("SPARK_APPLICATION_ID");
    const char *container = getenv("CONTAINER_ID");

    if (in_pod)
        snprintf(identity->application, sizeof identity->application, "%s", in_pod);
    if (container)
        read_container(identity, container);
    if (program_is_java(program_invocation_short_name))
        read_java_arguments(identity, arguments);
}
