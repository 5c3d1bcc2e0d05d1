/* Writes one JSON document on one line. `key` is NULL at the top and inside an array. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *out;
    unsigned depth;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* NULL is written as null, and a byte that is not UTF-8 as U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);
void json_new_text(struct json *json, const char *key, char *text); /* which it frees */
void json_words(struct json *json, const char *key,
                char *const *words); /* ending with NULL, or NULL */
void json_count(struct json *json, const char *key, uint64_t count);
void json_real(struct json *json, const char *key, double real); /* NAN is written as null */
void json_bool(struct json *json, const char *key, bool truth);
