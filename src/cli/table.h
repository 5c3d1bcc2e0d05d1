/* Columns as wide as their widest cell. Any text is safe in a cell. */
#pragma once

#include <stdio.h>

struct table {
    const char *alignment; /* a letter for each column: l or r */
    char **cells;          /* row after row */
    size_t count;
    size_t capacity;
};

/* Adds the comma-separated `titles`, a cell each. */
void table_titles(struct table *table, const char *titles);
__attribute__((format(printf, 2, 3))) void table_cell(struct table *table, const char *format, ...);

/* Prints it and frees its cells. */
void table_finish(struct table *table, FILE *out, const char *indent);
