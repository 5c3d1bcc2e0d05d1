/* Opens an optional library at first need, so that a host without it still runs the program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct library_symbol {
    const char *name;
    void *slot; /* the function pointer to fill */
};

/* For a struct of function pointers, each named as the function is. */
#define LIBRARY_FUNCTION(name) __typeof__ (&(name))(name);
#define LIBRARY_SYMBOL(table, name) {#name, &(table).name},

/* dlopen takes the loader's lock and allocates, so only Shunt's own threads call this. */
bool library_open(const char *soname, const struct library_symbol *symbols, size_t count);
