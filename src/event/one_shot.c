#include "event/one_shot.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "runtime/fork_lock.h"
#include "runtime/own_fd.h"
#include "runtime/real.h"

static uint64_t field(const char *line, const char *name, int base)
{
    const char *found = strstr(line, name);

    return found ? strtoull(found + strlen(name), NULL, base) : UINT64_MAX;
}

/* The kernel adds EPOLLERR to every registration, and clears it with the rest when one is spent. */
static bool says_spent(const char *line, int fd, uint64_t inode)
{
    return field(line, "tfd:", 10) == (uint64_t)fd && field(line, "ino:", 16) == inode &&
           !(field(line, "events:", 16) & EPOLLERR);
}

bool one_shot_is_spent(int set_fd, int fd, uint64_t inode)
{
    char text[1024];
    size_t kept = 0;
    bool spent = false;
    int saved = errno;

    snprintf(text, sizeof text, "/proc/thread-self/fdinfo/%d", set_fd);

    fork_lock_share();
    long file = sys(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    for (long got = 0;
         !spent && (got = sys(SYS_read, file, text + kept, sizeof text - kept)) > 0;) {
        char *line = text;
        char *end = text + kept + got;

        for (char *stop = NULL; !spent && (stop = memchr(line, '\n', (size_t)(end - line)));
             line = stop + 1) {
            *stop = '\0';
            spent = says_spent(line, fd, inode);
        }
        kept = (size_t)(end - line);
        memmove(text, line, kept);
    }
    if (file >= 0)
        own_close_number((int)file);
    fork_lock_release();
    errno = saved;
    return spent;
}
