/* Makes one loaded library call Shunt's functions in place of some that it imports. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct import {
    const char *name;
    void *replacement;
};

/* `inside` is any address in the library. False unless it imports every one of them. */
bool imports_redirect(const void *inside, const struct import *imports, size_t count);
