/* Columns as wide as their widest cell. Any text is safe in a cell. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct bar {
    uint64_t fast, tcp;
};

struct table {
    const char *alignment; /* a letter for each column: l or r */
    char **cells;          /* row after row */
    size_t count;
    size_t capacity;
    struct bar *bars; /* for each row after the titles, which only a web page shows; or none */
    size_t bar_count;
};

/* Adds the comma-separated `titles`, a cell each. */
void table_titles(struct table *table, const char *titles);
__attribute__((format(printf, 2, 3))) void table_cell(struct table *table, const char *format, ...);
void table_bar(struct table *table, struct bar bar);

/* The first prints it as text. Both leave it empty. */
void table_finish(struct table *table, FILE *out, const char *indent);
void table_free(struct table *table);
