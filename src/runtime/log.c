#include "runtime/log.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"
#include "util/clock.h"

/* Lines that wait for the logger. With no room left they are counted, and lost. */
enum { LINE_SIZE = 512, LINES_MAX = 128 };

static char lines[LINES_MAX][LINE_SIZE];

static PER_PROCESS struct {
    struct lock lock; /* guards `started`, and the adding of lines */
    bool started;
    _Atomic uint32_t added; /* a futex */
    _Atomic uint32_t written;
    _Atomic unsigned lost;
} logger;

/* An inetd-style server's stderr is its connection, which carries nothing of ours. */
static bool stderr_is_a_connection(void)
{
    return sys_get_option(STDERR_FILENO, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
}

/* Opened for each line, so the log holds no descriptor and follows a rotation. */
static bool append_to_file(const char *line)
{
    fork_lock_share();
    long fd =
        sys(SYS_openat, AT_FDCWD, settings.log_file,
            O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, S_IRUSR | S_IWUSR);
    if (fd >= 0) {
        sys(SYS_write, fd, line, strlen(line));
        own_close_number((int)fd);
    }
    fork_lock_release();
    return fd >= 0;
}

void log_emit(const char *line)
{
    if (!(settings.log_file[0] && append_to_file(line)) && !stderr_is_a_connection())
        sys(SYS_write, STDERR_FILENO, line, strlen(line));
}

static void *write_lines(void *unused)
{
    thread_become_resident("shunt-log", &logger.added);
    while (!process.dormant) {
        uint32_t next = logger.written;

        if (next != logger.added) {
            log_emit(lines[next % LINES_MAX]);
            logger.written++;
        } else if (logger.lost) {
            log_warn("the log was too slow, and lost %u lines", atomic_exchange(&logger.lost, 0));
        } else {
            sys(SYS_futex, &logger.added, FUTEX_WAIT_PRIVATE, next);
        }
    }
    return unused;
}

static void start_logger(void)
{
    lock_take(&logger.lock);
    if (!logger.started)
        logger.started = thread_start(write_lines, NULL);
    lock_release(&logger.lock);
}

void log_prepare(void)
{
    if (settings.log >= LOG_LEVEL_INFO)
        start_logger();
}

/* False if there is no logger. Only Shunt's own threads start it, since that needs malloc. */
static bool queue(const char line[LINE_SIZE])
{
    if (thread.internal)
        start_logger();
    lock_take(&logger.lock);

    bool started = logger.started;
    if (started && logger.added - logger.written == LINES_MAX) {
        logger.lost++;
    } else if (started) {
        memcpy(lines[logger.added % LINES_MAX], line, LINE_SIZE);
        logger.added++;
    }
    lock_release(&logger.lock);
    if (started)
        sys(SYS_futex, &logger.added, FUTEX_WAKE_PRIVATE, 1);
    return started;
}

void log_flush(void)
{
    if (logger.written == logger.added || process.dormant)
        return;
    for (uint64_t deadline = deadline_after(ANSWER_TIME);
         logger.written != logger.added && time_until(deadline);)
        thread_nap(NAP_TIME);
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"", "error", "warn", "info", "debug"};
    int saved = errno;
    char line[LINE_SIZE];
    va_list arguments;
    int length = snprintf(line, sizeof line, "shunt[%ld]: %s: ", sys(SYS_getpid), names[level]);

    va_start(arguments, format);
    length += vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    memcpy(line + min_u64((size_t)length, sizeof line - 2), "\n", 2);
    if (!queue(line))
        log_emit(line);
    errno = saved;
}
