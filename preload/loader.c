/* Libraries that bind past Shunt, and runtimes that object to a preload. */
#include <dlfcn.h>

#include "hook.h"
#include "process/lifecycle.h"

/*
 * The loader searches on behalf of the code that its return address lies in. So these hooks must
 * end in a jump, however the library is compiled.
 */
#ifdef __clang__
#define JUMPS __attribute__((no_sanitize("address", "thread", "undefined")))
#define JUMP __attribute__((musttail)) return
#else
#define JUMPS                                                                                      \
    __attribute__((optimize("O2,optimize-sibling-calls"), no_sanitize("address", "thread")))
#define JUMP return
#endif

/* Such a library's calls go straight to libc, on sockets that the program may give it. */
static __attribute__((noinline)) void stay_on_tcp(void)
{
    RUN_AS_CALL(lifecycle_stay_on_tcp(REASON_DEEPBIND));
}

EXPORT JUMPS void *dlopen(const char *file, int flags)
{
    if (flags & RTLD_DEEPBIND)
        stay_on_tcp();
    JUMP REAL(dlopen)(file, flags);
}

EXPORT JUMPS void *dlmopen(Lmid_t list, const char *file, int flags)
{
    if (list != LM_ID_BASE || flags & RTLD_DEEPBIND)
        stay_on_tcp();
    JUMP REAL(dlmopen)(list, file, flags);
}

static __attribute__((noinline)) void *hook_in_place(void *library, const char *name)
{
    static void *_Atomic self;
    void *address = real_dlsym()(library, name);
    Dl_info own;

    if (!address || process.dormant || !real_is_hooked(name, address))
        return address;
    if (!self && dladdr(&self, &own))
        self = REAL(dlopen)(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return self ? real_dlsym()(self, name) ?: address : address;
}

/* A foreign function interface takes libc's functions from its handle, and gets Shunt's. */
EXPORT JUMPS void *dlsym(void *library, const char *name)
{
    if (library == RTLD_NEXT || library == RTLD_DEFAULT)
        JUMP real_dlsym()(library, name);
    JUMP hook_in_place(library, name);
}

#ifndef SANITIZED

const char *__asan_default_options(void);

/* ASan aborts if a library comes before its own, for fear that it replaces malloc. */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

#endif
