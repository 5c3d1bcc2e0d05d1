/* Calls that make a descriptor which is none of Shunt's concern, but may need one of its numbers.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hook.h"
#include "process/release.h"

bool free_descriptors(void)
{
    bool freed = false;

    if (errno != EMFILE || process.dormant)
        return false;
    RUN_AS_CALL(freed = release_peers(REASON_NO_DESCRIPTORS));
    errno = EMFILE;
    return freed;
}

#define MODE_AFTER(flags)                                                                          \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, flags);                                                               \
        mode_t mode_ = va_arg(arguments_, mode_t);                                                 \
        va_end(arguments_);                                                                        \
        mode_;                                                                                     \
    })

EXPORT int open(const char *path, int flags, ...)
{
    mode_t mode = MODE_AFTER(flags);

    return RETRY_ON_EMFILE(-1, REAL(open)(path, flags, mode));
}

EXPORT int openat(int folder, const char *path, int flags, ...)
{
    mode_t mode = MODE_AFTER(flags);

    return RETRY_ON_EMFILE(-1, REAL(openat)(folder, path, flags, mode));
}

int open64(const char *path, int flags, ...) ALIAS_OF(open);
int openat64(int folder, const char *path, int flags, ...) ALIAS_OF(openat);

EXPORT FILE *fopen(const char *path, const char *mode)
{
    return RETRY_ON_EMFILE(NULL, REAL(fopen)(path, mode));
}

FILE *fopen64(const char *path, const char *mode) ALIAS_OF(fopen);

EXPORT DIR *opendir(const char *path)
{
    return RETRY_ON_EMFILE(NULL, REAL(opendir)(path));
}

EXPORT int pipe(int ends[2])
{
    return RETRY_ON_EMFILE(-1, REAL(pipe)(ends));
}

EXPORT int pipe2(int ends[2], int flags)
{
    return RETRY_ON_EMFILE(-1, REAL(pipe2)(ends, flags));
}

EXPORT int socketpair(int domain, int type, int protocol, int ends[2])
{
    return RETRY_ON_EMFILE(-1, REAL(socketpair)(domain, type, protocol, ends));
}

EXPORT int eventfd(unsigned count, int flags)
{
    return RETRY_ON_EMFILE(-1, REAL(eventfd)(count, flags));
}
