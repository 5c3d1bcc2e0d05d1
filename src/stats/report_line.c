#include "stats/report_line.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "util/compiler.h"

#define CHECK " check="
#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum { CHECK_DIGITS = 8, PAIR_NUMBERS = 2 * COUNTERS_PATHS + 4 };

/* The header's members that a report carries. Those without `words` are names. */
static const struct member {
    char name[12];
    size_t offset;
    size_t words;
} members[] = {
#define MEMBER(name, member, words)                                                                \
    {                                                                                              \
        name, offsetof(struct counters_header, member), words                                      \
    }
    MEMBER("host", host, 0),
    MEMBER("started", started, 1),
    MEMBER("program", program, 0),
    MEMBER("role", role, 0),
    MEMBER("application", application, 0),
    MEMBER("flags", flags, 1),
    MEMBER("cpu", cpu, sizeof(struct cpu_counts) / sizeof(uint64_t)),
    MEMBER("sizes", closed_by_size, COUNTERS_SIZES * sizeof(struct size_count) / sizeof(uint64_t)),
    MEMBER("lifetime", lifetime, sizeof(struct lifetime) / sizeof(uint64_t)),
    MEMBER("faults", link_failures, FAULTS),
    MEMBER("network", network, sizeof(struct network_counts) / sizeof(uint64_t)),
    MEMBER("recent", recent_cpu_ms, RECENT_STEPS),
#undef MEMBER
};

/* Every line names its process by the first of them. The rest are in the first line alone. */
enum { NAMING_MEMBERS = 2 };

static unsigned check_of(const char *text, size_t length)
{
    unsigned hash = 0;

    HASH_FNV(text, length, hash);
    return hash;
}

static __attribute__((format(printf, 2, 3))) void append(char *line, const char *format, ...)
{
    size_t length = strlen(line);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line + length, REPORT_LINE_SIZE - length, format, arguments);
    va_end(arguments);
}

static void append_numbers(char *line, const void *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        append(line, "%s%" PRIu64, i ? "," : "", ((const uint64_t *)words)[i]);
}

static void append_member(char *line, const struct member *member, const char *value)
{
    static const struct counters_header unset;

    if (!memcmp(value, &unset, member->words ? member->words * sizeof(uint64_t) : 1))
        return;
    append(line, " %s=", member->name);
    append_numbers(line, value, member->words);
    for (; !member->words && *value; value++)
        append(line, strchr(PLAIN, *value) ? "%c" : "%%%02x", (unsigned char)*value);
}

static void append_pair(char *line, const struct connection_record *pair)
{
    char local[INET6_ADDRSTRLEN];
    char remote[INET6_ADDRSTRLEN];
    uint64_t numbers[PAIR_NUMBERS] = {ntohs(pair->tuple.local.port | pair->tuple.remote.port),
                                      pair->flags, pair->reason, pair->connections};

    memcpy(numbers + 4, &pair->bytes, sizeof pair->bytes);
    append(line, " pair=%s,%s,",
           inet_ntop(AF_INET6, pair->tuple.local.address, local, sizeof local),
           inet_ntop(AF_INET6, pair->tuple.remote.address, remote, sizeof remote));
    append_numbers(line, numbers, PAIR_NUMBERS);
}

uint64_t report_line_count(const struct snapshot *snapshot)
{
    return max_u64((snapshot->pair_count + REPORT_PAIRS_PER_LINE - 1) / REPORT_PAIRS_PER_LINE, 1);
}

void report_line_write(char line[REPORT_LINE_SIZE], const struct snapshot *snapshot,
                       const struct report_part *part)
{
    const struct counters_header *header = &snapshot->header;
    int prefix = snprintf(line, REPORT_LINE_SIZE, "shunt[%u" REPORT_MARKER, header->pid);
    size_t first = part->index * REPORT_PAIRS_PER_LINE;

    append(line, "pid=%u part=", header->pid);
    append_numbers(line, part, sizeof *part / sizeof(uint64_t));
    for (size_t i = 0; i < (part->index ? NAMING_MEMBERS : COUNT_OF(members)); i++)
        append_member(line, &members[i], (const char *)header + members[i].offset);
    for (unsigned reason = 0; !part->index && reason < COUNTERS_REASONS; reason++)
        if (header->tcp_bytes_corrections[reason])
            append(line, " correction=%u,%" PRId64, reason, header->tcp_bytes_corrections[reason]);
    for (size_t i = first; i < min_u64(first + REPORT_PAIRS_PER_LINE, snapshot->pair_count); i++)
        append_pair(line, &snapshot->pairs[i]);
    append(line, CHECK "%08x\n", check_of(line + prefix, strlen(line + prefix)));
}

/* A later release may add numbers to a list. */
static bool read_numbers(char *text, void *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *number = strsep(&text, ",");

        if (!number || !*number || number[strspn(number, "0123456789")])
            return false;
        ((uint64_t *)words)[i] = strtoull(number, NULL, 10);
    }
    return true;
}

static void read_name(const char *text, char *name)
{
    for (size_t i = 0; *text && i < COUNTERS_NAME_SIZE - 1; i++) {
        bool escaped = text[0] == '%' && text[1] && text[2];

        name[i] = (char)(escaped ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text);
        text += escaped ? 3 : 1;
    }
}

static bool read_pair(char *text, struct connection_record *pair)
{
    const char *local = strsep(&text, ",");
    const char *remote = strsep(&text, ",");
    uint64_t numbers[PAIR_NUMBERS];

    if (!text || inet_pton(AF_INET6, local, pair->tuple.local.address) != 1 ||
        inet_pton(AF_INET6, remote, pair->tuple.remote.address) != 1 ||
        !read_numbers(text, numbers, PAIR_NUMBERS))
        return false;
    pair->flags = (uint8_t)numbers[1];
    (pair->flags & RECORD_ACCEPTED ? &pair->tuple.local : &pair->tuple.remote)->port =
        htons((uint16_t)numbers[0]);
    pair->reason = (uint32_t)min_u64(numbers[2], UINT32_MAX);
    pair->connections = numbers[3];
    memcpy(&pair->bytes, numbers + 4, sizeof pair->bytes);
    return true;
}

static bool read_correction(const char *text, struct counters_header *header)
{
    char *rest = NULL;
    unsigned long reason = strtoul(text, &rest, 10);

    if (*rest != ',' || reason >= COUNTERS_REASONS)
        return false;
    header->tcp_bytes_corrections[reason] = strtoll(rest + 1, NULL, 10);
    return true;
}

static bool read_item(struct report_line *line, const char *name, char *value)
{
    if (strcmp(name, "pid") == 0)
        line->header.pid = (uint32_t)strtoul(value, NULL, 10);
    if (strcmp(name, "part") == 0)
        return read_numbers(value, &line->part, sizeof line->part / sizeof(uint64_t));
    if (strcmp(name, "correction") == 0)
        return read_correction(value, &line->header);
    if (strcmp(name, "pair") == 0)
        return line->pair_count < REPORT_PAIRS_PER_LINE &&
               read_pair(value, &line->pairs[line->pair_count++]);
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        char *place = (char *)&line->header + member->offset;

        if (strcmp(name, member->name) != 0)
            continue;
        if (!member->words)
            read_name(value, place);
        return read_numbers(value, place, member->words);
    }
    return true;
}

bool report_line_read(struct report_line *line, const char *text)
{
    const char *check = strstr(text, CHECK);
    char items[REPORT_LINE_SIZE];
    char expected[CHECK_DIGITS + 1];

    if (!check || check - text >= REPORT_LINE_SIZE)
        return false;
    snprintf(expected, sizeof expected, "%08x", check_of(text, (size_t)(check - text)));
    if (strncmp(check + strlen(CHECK), expected, CHECK_DIGITS) != 0)
        return false;
    *line = (struct report_line){0};
    snprintf(items, sizeof items, "%.*s", (int)(check - text), text);
    for (char *rest = items, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");

        if (!value || !read_item(line, name, value))
            return false;
    }
    return line->part.index < line->part.count;
}
