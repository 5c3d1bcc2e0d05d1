/* The longjmp family, by which a signal handler may leave a call that it interrupted. */
#include <setjmp.h>

#include "hook.h"

__attribute__((noreturn)) void __longjmp_chk(jmp_buf target, int value);

#define HOOK_JUMP(name)                                                                            \
    EXPORT void name(jmp_buf target, int value)                                                    \
    {                                                                                              \
        call_jump(REAL(name), target, value);                                                      \
    }

HOOK_JUMP(longjmp)
HOOK_JUMP(_longjmp)
HOOK_JUMP(siglongjmp)
HOOK_JUMP(__longjmp_chk)
