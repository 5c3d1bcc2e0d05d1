/* Settings as they were understood, written so that the library would read them back. */
#pragma once

#include "config/settings_table.h"

/* A new string, with no spaces but a path's own. NULL if it is unset, and always for the secret. */
char *setting_text(const struct setting *setting);

/* Whether the environment gives it a value. */
bool setting_is_given(const struct setting *setting);
