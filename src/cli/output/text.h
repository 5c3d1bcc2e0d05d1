/* Numbers and untrusted names, as text for people. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returned by value, so that several can be arguments of one printf. */
struct short_text {
    char text[32];
};

/* "512 B", "1.5 MiB" */
struct short_text size_text(uint64_t bytes);

/* "99.9%" for a share from 0 to 1, which is rounded to neither end. */
struct short_text share_text(double share);

const char *plural(uint64_t count, const char *one, const char *many);

/* The length of the well-formed UTF-8 character at `text`, whose number goes to `code`; or 0. */
size_t utf8_decode(const char *text, uint32_t *code);

/* A new copy in which whatever is not UTF-8, or would steer a terminal, is written as \xNN. */
char *printable(const char *text);

/* Fills `text` with `size` - 1 unguessable hexadecimal digits. */
void random_hex(char *text, size_t size);
