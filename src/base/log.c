#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/real.h"

/* An inetd-style server's stderr is its connection, which carries nothing of ours. */
static bool stderr_is_a_connection(void)
{
    return sys_get_option(STDERR_FILENO, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
}

static void emit(const char *line, size_t length)
{
    /* Opened for each line, so the log holds no descriptor and follows a rotation. */
    if (settings.log_file[0]) {
        long fd = sys(SYS_openat, AT_FDCWD, settings.log_file,
                      O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR);

        if (fd >= 0) {
            sys(SYS_write, fd, line, length);
            sys(SYS_close, fd);
            return;
        }
    }
    if (!stderr_is_a_connection())
        sys(SYS_write, STDERR_FILENO, line, length);
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"", "error", "warn", "info", "debug"};
    int saved = errno;
    char line[512];
    va_list arguments;
    int length = snprintf(line, sizeof line, "shunt[%ld]: %s: ", sys(SYS_getpid), names[level]);

    va_start(arguments, format);
    length += vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);

    size_t end = min_u64((size_t)length, sizeof line - 1);
    line[end] = '\n';
    emit(line, end + 1);
    errno = saved;
}
