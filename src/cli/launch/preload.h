/* Finds libshunt.so, and puts it into, or takes it out of, the environment that children get. */
#pragma once

#include <stdbool.h>

/* Its absolute path, from beside this program or from where the two are installed; or NULL. */
const char *library_path(void);

/* Why library_path() is NULL or cannot be preloaded; NULL if it can. */
const char *library_problem(void);

/* Both keep the other libraries in LD_PRELOAD. The first needs library_problem() to be NULL. */
void preload_add(void);
void preload_remove(void);

/* Before `program` runs under Shunt: reads the settings, and exits if the library is missing. */
void preload_prepare(const char *program);

/* Says so if the loader will ignore the preload for the program that `name` runs. */
void warn_if_preload_is_ignored(const char *name);
