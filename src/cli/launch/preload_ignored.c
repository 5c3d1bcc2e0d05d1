/* Recognises programs into which the loader will not put a preloaded library. */
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/preload.h"

enum { INTERPRETERS_MAX = 4 };

static char *find_on_path(const char *name)
{
    const char *rest = getenv("PATH");

    if (strchr(name, '/'))
        return new_text("%s", name);
    for (rest = rest ? rest : "/bin:/usr/bin";; rest++) {
        int length = (int)strcspn(rest, ":");
        char *path = new_text("%.*s%s%s", length, rest, length ? "/" : "", name);
        struct stat status;

        if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return path;
        free(path);
        rest += length;
        if (!*rest)
            return NULL;
    }
}

static char *interpreter_of(int fd)
{
    char line[256] = "";

    if (pread(fd, line, sizeof line - 1, 0) < 2 || strncmp(line, "#!", 2) != 0)
        return NULL;

    const char *name = line + 2 + strspn(line + 2, " \t");

    return new_text("%.*s", (int)strcspn(name, " \t\n"), name);
}

static const char *privilege_obstacle(const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return NULL;
    if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
        return "is setuid";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
        return "is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

static const char *format_obstacle(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32))
        return "is built for another architecture";
    for (unsigned i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);

        if (pread(fd, &segment, sizeof segment, offset) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    }
    return "is statically linked";
}

void warn_if_preload_is_ignored(const char *name)
{
    char *path = find_on_path(name);

    for (unsigned depth = 0; path && depth <= INTERPRETERS_MAX; depth++) {
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        char *interpreter = fd < 0 ? NULL : interpreter_of(fd);
        const char *obstacle = interpreter ? NULL : privilege_obstacle(path);

        if (fd >= 0) {
            obstacle = obstacle ? obstacle : format_obstacle(fd);
            close(fd);
        }
        if (obstacle)
            say("warning: %s %s, so Shunt cannot load into it and its connections stay on TCP",
                path, obstacle);
        free(path);
        path = interpreter;
    }
    free(path);
}
