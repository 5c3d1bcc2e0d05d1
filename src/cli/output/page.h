/*
 * Sentences and tables, as text or as a web page that loads nothing and runs nothing. Any text is
 * safe in either.
 */
#pragma once

#include <stdbool.h>

#include "cli/output/table.h"

struct page {
    FILE *out;
    bool is_html;
    enum { PAGE_EMPTY, PAGE_AFTER_SENTENCES, PAGE_AFTER_TABLE } place;
};

enum style { STYLE_VERDICT, STYLE_PLAIN, STYLE_MEND, STYLE_NOTE, STYLE_COMMAND };

/* A web page in the file `path`, or with "-" on standard output. Both exit if writing fails. */
struct page page_open_html(const char *path, int failure_status);
void page_close_html(struct page *page, const char *path, int failure_status);

/* Takes over `text`, which may be NULL. */
void page_say(struct page *page, enum style style, char *text);

/* How many rows a long table should have. */
unsigned page_rows(const struct page *page);

/* The table begins with its titles, and is left empty. It is the start of `all_rows`. */
void page_table(struct page *page, const char *heading, struct table *table, unsigned all_rows);

/* For what only a web page shows. The bar is full for `largest` bytes. */
void html_put(FILE *out, const char *before, const char *text, const char *after);
void html_put_bar(FILE *out, struct bar bar, double largest);
