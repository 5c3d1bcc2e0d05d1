#include "cli/launch/preload.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "config/settings.h"

#define LIBRARY_NAME "libshunt.so"

static bool resolve(const char *directory, const char *relative, char path[PATH_MAX])
{
    char *candidate = new_text("%s/%s/" LIBRARY_NAME, directory, relative);
    bool found = realpath(candidate, path) && access(path, R_OK) == 0;

    free(candidate);
    return found;
}

const char *library_path(void)
{
    static char path[PATH_MAX];
    char directory[PATH_MAX];

    if (!realpath("/proc/self/exe", directory))
        return NULL;
    *strrchr(directory, '/') = '\0';
    if (resolve(directory, ".", path) || resolve(directory, LIBDIR_FROM_BINDIR, path) ||
        resolve(LIBDIR, ".", path))
        return path;
    return NULL;
}

const char *library_problem(void)
{
    const char *path = library_path();

    if (!path)
        return LIBRARY_NAME " is not beside this program, in " LIBDIR_FROM_BINDIR
                            " from it, or in " LIBDIR;
    if (strpbrk(path, ":;"))
        return "the loader cannot preload " LIBRARY_NAME " from a path that holds ':' or ';'";
    return NULL;
}

static void append_to(const char *variable, const char *entry)
{
    const char *list = getenv(variable);
    char *longer = list && *list ? new_text("%s:%s", list, entry) : new_text("%s", entry);

    setenv(variable, longer, 1);
    free(longer);
}

void preload_remove(void)
{
    const char *variable = getenv("LD_PRELOAD");

    if (!variable || !strstr(variable, LIBRARY_NAME))
        return;

    char *list = new_text("%s", variable);
    char *rest = list;

    unsetenv("LD_PRELOAD");
    for (const char *entry; (entry = strsep(&rest, ": "));) {
        if (*entry && strcmp(basename(entry), LIBRARY_NAME) != 0)
            append_to("LD_PRELOAD", entry);
    }
    free(list);
}

/* It goes last, since a sanitizer's runtime insists on being first. */
void preload_add(void)
{
    const char *path = library_path();

    preload_remove();
    /* A program's own default options would hide the library's. */
    if (!strstr(getenv("ASAN_OPTIONS") ?: "", "verify_asan_link_order"))
        append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
    if (!strchr(path, ' ')) {
        append_to("LD_PRELOAD", path);
        return;
    }

    /* A space would end the name in LD_PRELOAD, but is allowed in the search path. */
    char *directory = new_text("%.*s", (int)(strrchr(path, '/') - path), path);

    append_to("LD_LIBRARY_PATH", directory);
    append_to("LD_PRELOAD", LIBRARY_NAME);
    free(directory);
}

void preload_prepare(const char *program)
{
    settings_read(environ, NULL); /* the library will complain of faulty ones */
    if (library_problem())
        die(EXIT_CANNOT_PREPARE, "%s", library_problem());
    warn_if_preload_is_ignored(program);
}
