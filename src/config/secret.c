#include "config/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/saved_text.h"
#include "util/newer.h"

#define MAKE_ONE "make one with `shunt keygen`"

/* Room for the longest secret in UTF-16, with white space around it. */
enum { SAVED_MAX = 4 * SECRET_MAX };

/* A secret as it was saved, which is cleaned in place. */
struct saved {
    size_t length;
    char bytes[SAVED_MAX];
};

static enum reason refuse(struct secret *secret, const char *fault)
{
    snprintf(secret->problem, sizeof secret->problem, "the secret in %s %.200s", secret->source,
             fault);
    return REASON_BAD_SECRET;
}

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static void trim(struct saved *saved)
{
    size_t start = 0;

    while (saved->length > 0 && is_blank(saved->bytes[saved->length - 1]))
        saved->length--;
    while (start < saved->length && is_blank(saved->bytes[start]))
        start++;
    saved->length -= start;
    memmove(saved->bytes, saved->bytes + start, saved->length);
}

static enum reason refuse_as_too_long(struct secret *secret)
{
    return refuse(secret, "is too long (over 1024 characters); " MAKE_ONE);
}

static enum reason accept_saved(struct secret *secret, struct saved *saved)
{
    if (!saved_text_clean(saved->bytes, &saved->length))
        return refuse(secret, "is UTF-16 with more than ASCII in it; save it as UTF-8");
    trim(saved);
    if (saved->length == 0)
        return refuse(secret, "is empty; " MAKE_ONE);
    if (saved->length < SECRET_MIN)
        return refuse(secret, "is too short (under 16 characters); " MAKE_ONE);
    if (saved->length > SECRET_MAX)
        return refuse_as_too_long(secret);
    secret->length = saved->length;
    memcpy(secret->bytes, saved->bytes, saved->length);
    return REASON_NONE;
}

static bool exists(const char *path)
{
    struct stat status;

    return fstatat(AT_FDCWD, path, &status, 0) == 0;
}

static enum reason take_variable(struct secret *secret, struct saved *saved)
{
    snprintf(secret->source, sizeof secret->source, "SHUNT_SECRET");
    if (settings.secret_too_long)
        return refuse_as_too_long(secret);
    /* A path would work as a secret, and anybody could guess it. */
    if (settings.secret[0] == '/' && exists(settings.secret))
        return refuse(secret, "is the name of a file; set SHUNT_SECRET_FILE to it instead");
    saved->length = strlen(settings.secret);
    memcpy(saved->bytes, settings.secret, saved->length);
    return REASON_NONE;
}

static enum reason refuse_as_unreadable(struct secret *secret)
{
    char fault[128];

    secret->is_out_of_reach = errno == EACCES;
    snprintf(fault, sizeof fault, "cannot be read by user %u: %s", geteuid(), error_text(errno));
    return refuse(secret, fault);
}

static enum reason read_open_file(struct secret *secret, int fd, struct saved *saved)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return refuse_as_unreadable(secret);
    if (!S_ISREG(status.st_mode))
        return refuse(secret, "is not a regular file");
    if (status.st_mode & S_IROTH)
        return refuse(secret, "is world-readable; run `chmod o-rwx` on it");
    if (status.st_mode & S_IWOTH)
        return refuse(secret, "is world-writable; run `chmod o-rwx` on it");
    secret->is_shared = status.st_mode & S_IRGRP;

    long length = saved_text_read(fd, saved->bytes, SAVED_MAX);
    if (length < 0)
        return length == -EFBIG ? refuse_as_too_long(secret) : refuse_as_unreadable(secret);
    saved->length = (size_t)length;
    return REASON_NONE;
}

/* A default file that this user cannot even see, as after dropping root, is passed over. */
static bool choose_file(char path[PATH_MAX])
{
    if (settings.secret_file[0]) {
        snprintf(path, PATH_MAX, "%s", settings.secret_file);
        return true;
    }
    if (settings.home[0] &&
        snprintf(path, PATH_MAX, "%s" SECRET_USER_FILE, settings.home) < PATH_MAX && exists(path))
        return true;
    snprintf(path, PATH_MAX, SECRET_SYSTEM_FILE);
    return exists(path);
}

static enum reason take_file(struct secret *secret, struct saved *saved)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int fd = (int)syscall(SYS_openat, AT_FDCWD, secret->source,
                          O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    if (fd < 0 && errno == ENOENT) {
        snprintf(secret->problem, sizeof secret->problem,
                 "there is no secret in %s, which does not exist; " MAKE_ONE, secret->source);
        return REASON_NO_SECRET;
    }
    if (fd < 0)
        return refuse_as_unreadable(secret);

    enum reason reason = read_open_file(secret, fd, saved);

    syscall(SYS_close, fd);
    return reason;
}

static enum reason take(struct secret *secret, bool from_variable)
{
    struct saved saved = {0};
    enum reason reason = from_variable ? take_variable(secret, &saved) : take_file(secret, &saved);

    if (reason == REASON_NONE)
        reason = accept_saved(secret, &saved);
    explicit_bzero(&saved, sizeof saved);
    return reason;
}

enum reason secret_read(struct secret *secret)
{
    int saved_errno = errno;
    enum reason reason = REASON_NO_SECRET;

    secret->length = 0;
    secret->problem[0] = '\0';
    secret->is_out_of_reach = secret->is_shared = false;
    if (settings.secret_given || choose_file(secret->source)) {
        reason = take(secret, settings.secret_given);
    } else {
        secret->source[0] = '\0';
        snprintf(secret->problem, sizeof secret->problem,
                 "there is no secret in ~" SECRET_USER_FILE " or " SECRET_SYSTEM_FILE "; " MAKE_ONE
                 " and copy it to every host");
    }
    secret->is_out_of_reach |= reason == REASON_NO_SECRET;
    errno = saved_errno;
    return reason;
}

enum reason secret_read_second(struct secret *second, const struct secret *first)
{
    int saved_errno = errno;
    bool is_there =
        !settings.secret_given &&
        snprintf(second->source, PATH_MAX, "%s" SECRET_SECOND_SUFFIX, first->source) < PATH_MAX &&
        exists(second->source);

    second->length = 0;

    enum reason reason = is_there ? take(second, false) : REASON_NONE;
    errno = saved_errno;
    return reason;
}
