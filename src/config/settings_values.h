/* Reads values as people type them. Pure functions: none allocates, and false changes nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies `text` without surrounding white space or quotes. False if it does not fit. */
bool value_trim(const char *text, char *trimmed, size_t size);

/* Whether `text` is, in any case, one of the space-separated `words`. */
bool value_is(const char *text, const char *words);

bool value_has_typography(const char *text); /* as a word processor puts in */
bool value_starts_with(const char *text, const char *prefix);
bool value_boolean(const char *text, bool *on);
bool value_count(const char *text, uint64_t max, uint64_t *count);

/* "4096", "64M", "64 MiB", "1.5gb". Every unit is a power of 1024. */
bool value_size(const char *text, uint64_t *bytes);

enum { MICROSECOND = 1, MILLISECOND = 1000, SECOND = 1000 * 1000 };

/* "250", "250ms", "1.5 s", as a whole number of `unit`, which is also what a bare number counts. */
bool value_duration(const char *text, uint64_t unit, uint64_t max, uint64_t *duration);

enum { VALUE_ITEM_SIZE = 80 };

/*
 * Copies the next item of a list and moves `*list` past it; false at the end. Commas, semicolons
 * and white space separate items, but "80 - 90" is one. An item that is too long comes out empty.
 */
bool value_next_item(const char **list, char item[VALUE_ITEM_SIZE]);

/* How many letters must be added, dropped, changed or swapped to turn `a` into `b`, in any case. */
unsigned value_distance(const char *a, const char *b);
