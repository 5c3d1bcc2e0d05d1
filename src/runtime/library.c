#include "runtime/library.h"

#include <dlfcn.h>
#include <string.h>

#include "runtime/log.h"

bool library_open(const char *soname, const struct library_symbol *symbols, size_t count)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);

    for (size_t i = 0; library && i < count; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function)
            library = NULL;
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    if (!library)
        log_info("cannot use %s: %s", soname, dlerror());
    return library;
}
