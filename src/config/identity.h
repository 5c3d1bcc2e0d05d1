/* What a report calls this process. It is read at load, since programs overwrite their arguments.
 */
#pragma once

#include "config/settings.h"

struct identity {
    char main_class[SETTING_NAME_SIZE];  /* of a JVM, without its package */
    char application[SETTING_NAME_SIZE]; /* as YARN or Spark names it */
    bool is_hadoop;                      /* by the package of that class */
};

extern struct identity identity_of_program;

void identity_load(char *const *arguments);
