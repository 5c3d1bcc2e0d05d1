/* libc's own function. dlsym would give Shunt's in its place. */
#pragma once

#include <dlfcn.h>
#include <gnu/lib-names.h>

static inline void *unhooked(const char *name)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

    /* These are the first versions on x86-64 and on arm64. */
    return dlvsym(libc, name, "GLIBC_2.2.5") ?: dlvsym(libc, name, "GLIBC_2.17");
}
