#include "cli/report/cure.h"

#include <string.h>

#include "cures.h"
#include "stats/reason.h"
#include "util/compiler.h"

const char *cure_for(unsigned reason)
{
    for (size_t i = 0; i < COUNT_OF(cures); i++)
        if (strcmp(cures[i].reason, reason_name(reason)) == 0)
            return cures[i].text;
    return "Read this with a later release";
}
