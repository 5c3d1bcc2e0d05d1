/* Makes loaded libraries call Shunt's functions in place of some that they import. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct import {
    const char *name;
    void *replacement;
};

/* `inside` is any address in the library. False unless it imports every one of them. */
bool imports_redirect(const void *inside, const struct import *imports, size_t count);

/* In the program and every library that is loaded now, except Shunt. */
void imports_redirect_everywhere(const struct import *imports, size_t count);
