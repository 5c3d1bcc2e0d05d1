#include "process/program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "config/settings.h"
#include "config/settings_values.h"
#include "runtime/real.h"

#define DEFAULT_PATH "/bin:/usr/bin"
#define PRELOAD_SEPARATORS ": \t\n"
#define GO_NOTE "\4\0\0\0Go\0" /* its type and its owner */

/* Exec may be called on a small stack. What does not fit is a reason for doubt. */
enum { TEXT_SIZE = 1024, SEGMENTS_MAX = 24, SCRIPTS_MAX = 4 };

/* The linker defines this at the library's own header. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static struct {
    const char *path;
    const char *name;
    bool is_installed; /* the loader finds it by that name, with no LD_LIBRARY_PATH */
} library = {"", "", false};

/* Moves `*list` past its next entry, and to NULL after the last. Returns the entry's length. */
static int skip_entry(const char **list, const char *separators)
{
    size_t length = strcspn(*list, separators);

    *list = (*list)[length] ? *list + length + 1 : NULL;
    return (int)length;
}

/* Looks for `name` in a list of folders, where an empty one is the working directory. */
static long search(int cwd, const char *folders, const char *name, int mode, char path[TEXT_SIZE])
{
    while (folders) {
        const char *folder = folders;
        int length = skip_entry(&folders, ":");

        if (snprintf(path, TEXT_SIZE, "%.*s%s%s", length, folder, length ? "/" : "", name) >=
            TEXT_SIZE)
            return -ENAMETOOLONG;

        long result = sys(SYS_faccessat, cwd, path, mode);
        if (result != -ENOENT && result != -ENOTDIR && result != -EACCES)
            return result;
    }
    return -ENOENT;
}

static long open_to_read(int folder, const char *path)
{
    return sys(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

/* The loader takes the last of several. `prefix` ends with the equals sign. */
static const char *variable(char *const *environment, const char *prefix)
{
    const char *value = NULL;

    for (; environment && *environment; environment++)
        if (value_starts_with(*environment, prefix))
            value = *environment + strlen(prefix);
    return value;
}

/* A process that has changed its root or its user may have lost sight of the library. */
static bool is_library(int cwd, const char *path)
{
    struct stat ours;
    struct stat theirs;

    return sys(SYS_faccessat, cwd, path, R_OK) == 0 &&
           sys(SYS_newfstatat, cwd, path, &theirs, 0) == 0 &&
           sys(SYS_newfstatat, AT_FDCWD, library.path, &ours, 0) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static bool lists_library(int cwd, const char *list, char *const *environment)
{
    while (list) {
        const char *entry = list;
        int length = skip_entry(&list, PRELOAD_SEPARATORS);
        char path[TEXT_SIZE];

        snprintf(path, sizeof path, "%.*s", length, entry);
        if (strcmp(path, library.name) == 0) {
            const char *folders = variable(environment, "LD_LIBRARY_PATH=");
            long result = search(cwd, folders, library.name, R_OK, path);

            if (result == 0 ? is_library(cwd, path)
                            : library.is_installed && is_library(cwd, library.path))
                return true;
        } else if (strchr(path, '/') && is_library(cwd, path)) {
            return true;
        }
    }
    return false;
}

static bool is_preloaded(int cwd, char *const *environment)
{
    char list[TEXT_SIZE] = "";

    if (lists_library(cwd, variable(environment, "LD_PRELOAD="), environment))
        return true;

    long fd = open_to_read(AT_FDCWD, "/etc/ld.so.preload");
    if (fd < 0)
        return false;
    sys(SYS_read, fd, list, sizeof list - 1);
    sys(SYS_close, fd);
    *strchrnul(list, '#') = '\0';
    return lists_library(cwd, list, environment);
}

/* The loader ignores LD_PRELOAD in such a program. */
static bool gains_privileges(int fd)
{
    struct stat status;

    return sys(SYS_fstat, fd, &status) != 0 || status.st_mode & (S_ISUID | S_ISGID) ||
           sys(SYS_fgetxattr, fd, "security.capability", NULL, 0) > 0 ||
           sys(SYS_getuid) != sys(SYS_geteuid) || sys(SYS_getgid) != sys(SYS_getegid);
}

static bool segment_holds(int fd, const ElfW(Phdr) * segment, const char *bytes, size_t size)
{
    char start[TEXT_SIZE];
    long length =
        sys(SYS_pread64, fd, start, min_u64(segment->p_filesz, sizeof start), segment->p_offset);

    return length > 0 && memmem(start, (size_t)length, bytes, size);
}

/* Whether it is for this machine and this libc's loader. Go makes its own system calls. */
static bool calls_libc(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[SEGMENTS_MAX];
    bool has_loader = false;

    if (sys(SYS_pread64, fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, __ehdr_start.e_ident, EI_VERSION) != 0 ||
        header.e_machine != __ehdr_start.e_machine || header.e_phnum > SEGMENTS_MAX)
        return false;

    long size = header.e_phnum * (long)sizeof *segments;
    if (sys(SYS_pread64, fd, segments, size, header.e_phoff) != size)
        return false;
    for (const ElfW(Phdr) *each = segments; each < segments + header.e_phnum; each++) {
        if (each->p_type == PT_NOTE && segment_holds(fd, each, GO_NOTE, sizeof GO_NOTE))
            return false;
        has_loader |= each->p_type == PT_INTERP && segment_holds(fd, each, LD_SO, sizeof LD_SO);
    }
    return has_loader;
}

/* The program that a script's first line names, or NULL if it is no script. */
static const char *interpreter_of(int fd, char line[TEXT_SIZE])
{
    long length = sys(SYS_pread64, fd, line, TEXT_SIZE - 1, 0);

    if (length < 2 || memcmp(line, "#!", 2) != 0)
        return NULL;
    line[length] = '\0';

    char *name = line + 2 + strspn(line + 2, " \t");
    name[strcspn(name, " \t\n")] = '\0';
    return name;
}

/* Follows scripts to the file that the kernel will load, and closes `fd`. */
static bool admits_preload(int cwd, long fd)
{
    for (unsigned scripts = 0; fd >= 0; scripts++) {
        char line[TEXT_SIZE];
        const char *interpreter = interpreter_of((int)fd, line);
        bool admits = !interpreter && calls_libc((int)fd) && !gains_privileges((int)fd);

        sys(SYS_close, fd);
        if (!interpreter || scripts == SCRIPTS_MAX)
            return admits;
        fd = open_to_read(cwd, interpreter);
    }
    return false;
}

static long open_program(int cwd, const struct program *program)
{
    char path[TEXT_SIZE];

    if (!*program->path)
        return sys(SYS_fcntl, program->folder, F_DUPFD_CLOEXEC, 0);
    if (!program->searches || strchr(program->path, '/'))
        return open_to_read(program->folder == AT_FDCWD ? cwd : program->folder, program->path);

    long result = search(cwd, getenv("PATH") ?: DEFAULT_PATH, program->path, X_OK, path);
    return result < 0 ? result : open_to_read(cwd, path);
}

bool program_lacks_shunt(const struct program *program)
{
    /* From a folder that is not open, only absolute paths lead anywhere. */
    int cwd = program->may_change_directory ? -1 : AT_FDCWD;
    long fd = open_program(cwd, program);

    if (fd == -ENOENT || fd == -ENOTDIR)
        return false;
    return !admits_preload(cwd, fd) || !is_preloaded(cwd, program->environment) ||
           settings_are_off_in(program->environment);
}

void program_prepare(void)
{
    Dl_info self;
    char path[TEXT_SIZE];

    if (!dladdr(&library, &self))
        return;
    library.path = self.dli_fname;
    library.name = basename(library.path);

    /* It has been loaded, but neither by its path nor from those folders. */
    const char *preloads = getenv("LD_PRELOAD");
    const char *found = preloads ? strstr(preloads, library.name) : NULL;
    library.is_installed =
        found && (found == preloads || strchr(PRELOAD_SEPARATORS, found[-1])) &&
        search(AT_FDCWD, getenv("LD_LIBRARY_PATH"), library.name, R_OK, path) == -ENOENT;
}
