#include "cli/output/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/output/text.h"

static void write_string(FILE *out, const char *text)
{
    fputc('"', out);
    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);

        if (length == 0)
            fputs("\\ufffd", out);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *text);
        else if (code < 0x20 || (code >= 0x7f && code <= 0xffff))
            fprintf(out, "\\u%04x", code);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
    fputc('"', out);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputc(',', json->out);
    json->needs_comma = true;
    if (key) {
        write_string(json->out, key);
        fputc(':', json->out);
    }
}

static void begin_container(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->needs_comma = false;
    json->depth++;
}

static void end_container(struct json *json, char bracket)
{
    fputc(bracket, json->out);
    json->needs_comma = true;
    if (--json->depth == 0)
        fputc('\n', json->out);
}

void json_begin_object(struct json *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_container(json, ']');
}

void json_text(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        write_string(json->out, text);
    else
        fputs("null", json->out);
}

void json_new_text(struct json *json, const char *key, char *text)
{
    json_text(json, key, text);
    free(text);
}

void json_words(struct json *json, const char *key, char *const *words)
{
    json_begin_array(json, key);
    for (; words && *words; words++)
        json_text(json, NULL, *words);
    json_end_array(json);
}

void json_count(struct json *json, const char *key, uint64_t count)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRIu64, count);
}

void json_real(struct json *json, const char *key, double real)
{
    begin_value(json, key);
    if (isfinite(real))
        fprintf(json->out, "%.9g", real);
    else
        fputs("null", json->out);
}

void json_bool(struct json *json, const char *key, bool truth)
{
    begin_value(json, key);
    fputs(truth ? "true" : "false", json->out);
}
