/* Settings as they were understood, written so that the library would read them back. */
#pragma once

#include "config/settings_table.h"

/* A new string, with no spaces but a path's own. NULL if it is unset, and always for the secret. */
char *setting_text(const struct setting *setting);

const struct setting_origin *setting_origin(const struct setting *setting);
