/* Calls that reach the kernel's socket with no hook on the way, so it must be the whole truth. */
#include <aio.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "hook.h"
#include "socket/enter.h"

int __dprintf_chk(int fd, int level, const char *format, ...);
int __vdprintf_chk(int fd, int level, const char *format, va_list arguments);

EXPORT FILE *fdopen(int fd, const char *mode)
{
    RUN_AS_CALL(socket_untrack(fd, REASON_STDIO));
    return REAL(fdopen)(fd, mode);
}

EXPORT int vdprintf(int fd, const char *format, va_list arguments)
{
    RUN_AS_CALL(socket_hand_back(fd, REASON_STDIO));
    return REAL(vdprintf)(fd, format, arguments);
}

EXPORT int __vdprintf_chk(int fd, int level, const char *format, va_list arguments)
{
    RUN_AS_CALL(socket_hand_back(fd, REASON_STDIO));
    return REAL(__vdprintf_chk)(fd, level, format, arguments);
}

EXPORT int dprintf(int fd, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int result = vdprintf(fd, format, arguments);
    va_end(arguments);
    return result;
}

EXPORT int __dprintf_chk(int fd, int level, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int result = __vdprintf_chk(fd, level, format, arguments);
    va_end(arguments);
    return result;
}

EXPORT ssize_t splice(int source, off64_t *source_offset, int target, off64_t *target_offset,
                      size_t size, unsigned flags)
{
    RUN_AS_CALL(socket_hand_back(source, REASON_SPLICE));
    RUN_AS_CALL(socket_hand_back(target, REASON_SPLICE));
    return REAL(splice)(source, source_offset, target, target_offset, size, flags);
}

#define HOOK_AIO(name, type)                                                                       \
    EXPORT int name(struct type *request)                                                          \
    {                                                                                              \
        RUN_AS_CALL(socket_hand_back(request->aio_fildes, REASON_ASYNC));                          \
        return REAL(name)(request);                                                                \
    }

HOOK_AIO(aio_read, aiocb)
HOOK_AIO(aio_write, aiocb)
HOOK_AIO(aio_read64, aiocb64)
HOOK_AIO(aio_write64, aiocb64)

#define HOOK_AIO_LIST(name, type)                                                                  \
    EXPORT int name(int mode, struct type *const list[], int count, struct sigevent *event)        \
    {                                                                                              \
        for (int i = 0; i < count; i++)                                                            \
            if (list[i] && list[i]->aio_lio_opcode != LIO_NOP)                                     \
                RUN_AS_CALL(socket_hand_back(list[i]->aio_fildes, REASON_ASYNC));                  \
        return REAL(name)(mode, list, count, event);                                               \
    }

HOOK_AIO_LIST(lio_listio, aiocb)
HOOK_AIO_LIST(lio_listio64, aiocb64)
