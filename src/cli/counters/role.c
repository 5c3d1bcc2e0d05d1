#include "cli/counters/role.h"

#include <fnmatch.h>
#include <stddef.h>

#include "config/settings_values.h"
#include "util/compiler.h"

/* Other main classes, such as DataNode, are what people call those processes anyway. */
static const struct {
    const char *pattern;
    const char *role;
} roles[] = {
    {"*ExecutorBackend", ROLE_EXECUTOR},       {"SparkSubmit", ROLE_DRIVER},
    {"ApplicationMaster", ROLE_DRIVER},        {"ExecutorLauncher", "application master"},
    {"MRAppMaster", "application master"},     {"YarnChild", ROLE_TASK},
    {"SecureDataNodeStarter", ROLE_DATA_NODE},
};

const char *role_of(const struct counters_header *header)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (fnmatch(roles[i].pattern, header->role, 0) == 0)
            return roles[i].role;
    return header->role[0] ? header->role : header->program;
}

bool is_part_of_job(const struct counters_header *header)
{
    return header->application[0] ||
           value_is(role_of(header), ROLE_DRIVER " " ROLE_EXECUTOR " " ROLE_TASK);
}
