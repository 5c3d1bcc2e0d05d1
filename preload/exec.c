/* Every exec variant, since libc's own reach the kernel without passing through one another. */
#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "hook.h"
#include "process/exit.h"

static void begin(struct program program)
{
    RUN_AS_CALL(exit_begin_exec(&program));
}

static int failed(int result)
{
    RUN_AS_CALL(exit_cancel());
    return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    begin((struct program){AT_FDCWD, path, .environment = environment});
    return failed(REAL(execve)(path, arguments, environment));
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    begin((struct program){AT_FDCWD, file, environment, .searches = true});
    return failed(REAL(execvpe)(file, arguments, environment));
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    begin((struct program){fd, "", .environment = environment});
    return failed(REAL(fexecve)(fd, arguments, environment));
}

EXPORT int execveat(int folder, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    begin((struct program){folder, path, .environment = environment});
    return failed((int)to_libc(sys(SYS_execveat, folder, path, arguments, environment, flags)));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return execvpe(file, arguments, environ);
}

static int exec_list(int (*exec)(const char *, char *const[], char *const[]), const char *path,
                     const char *first, va_list rest, bool has_environment)
{
    size_t count = 1;
    va_list counting;

    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);

    /* On the stack, since a vfork child must not allocate. */
    char **arguments = alloca(count * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define HOOK_EXEC_LIST(name, exec, has_environment)                                                \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, first);                                                                     \
        int result = exec_list(exec, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

HOOK_EXEC_LIST(execl, execve, false)
HOOK_EXEC_LIST(execle, execve, true)
HOOK_EXEC_LIST(execlp, execvpe, false)
