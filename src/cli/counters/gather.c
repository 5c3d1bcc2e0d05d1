#include "cli/counters/gather.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

#include "cli/command.h"
#include "cli/counters/role.h"
#include "cli/output/text.h"
#include "config/settings_values.h"
#include "stats/report_line.h"

struct process_name {
    char host[COUNTERS_NAME_SIZE];
    uint64_t pid;
    uint64_t started;
};

struct entry {
    struct process_name name;
    struct survey reports;
    uint64_t last_sequence; /* 0: none yet; UINT64_MAX: from a file, which is never behind */
    struct snapshot growing;
    struct report_part awaited;
    UT_hash_handle hh;
};

struct gathering {
    struct entry *entries;
    struct survey survey;
    uint64_t files_without_reports;
};

static void skip(const char *path, const char *why)
{
    char *shown = printable(path);

    say("skipping %s: %s", shown, why);
    free(shown);
}

static struct entry *entry_for(struct gathering *gathering, const struct counters_header *header)
{
    struct process_name name = {.pid = header->pid, .started = header->started};
    struct entry *entry = NULL;

    memcpy(name.host, header->host, strlen(header->host));
    HASH_FIND(hh, gathering->entries, &name, sizeof name, entry);
    if (!entry) {
        entry = allocated(calloc(1, sizeof *entry));
        entry->name = name;
        HASH_ADD(hh, gathering->entries, name, sizeof name, entry);
    }
    return entry;
}

/* Takes over `snapshot`. */
static void add_report(struct entry *entry, struct snapshot *snapshot, uint64_t sequence)
{
    if (!snapshot->is_report || is_part_of_job(&snapshot->header))
        survey_free(&entry->reports);
    survey_keep(&entry->reports, snapshot);
    entry->last_sequence = sequence;
    *snapshot = (struct snapshot){0};
}

static void take_line(struct gathering *gathering, const struct report_line *line)
{
    struct entry *entry = entry_for(gathering, &line->header);
    struct snapshot *growing = &entry->growing;

    if (line->part.sequence <= entry->last_sequence)
        return;
    if (line->part.index == 0) {
        snapshot_free(growing);
        *growing = (struct snapshot){.header = line->header, .is_report = true};
        entry->awaited = line->part;
    }
    if (memcmp(&line->part, &entry->awaited, sizeof line->part) != 0)
        return;
    growing->pairs = allocated(reallocarray(
        growing->pairs, growing->pair_count + REPORT_PAIRS_PER_LINE, sizeof *growing->pairs));
    for (size_t i = 0; i < line->pair_count; i++) {
        growing->pairs[growing->pair_count++] = line->pairs[i];
        header_add_pair(&growing->header, &line->pairs[i]);
    }
    if (++entry->awaited.index == line->part.count)
        add_report(entry, growing, line->part.sequence);
}

/* Without its zero bytes, UTF-16 reads as ASCII, and so do the logs inside YARN's own archives. */
static int next_character(FILE *file)
{
    int character = 0;

    while (character == 0)
        character = getc_unlocked(file);
    return character;
}

/* Gives what follows the next marker on its line. No line, however long, takes more memory. */
static bool next_report(FILE *file, char text[REPORT_LINE_SIZE])
{
    size_t length = 0;
    int character = 0;

    while (length < strlen(REPORT_MARKER) && (character = next_character(file)) != EOF)
        length = character == REPORT_MARKER[length] ? length + 1 : character == REPORT_MARKER[0];
    if (character == EOF)
        return false;
    for (length = 0; length < REPORT_LINE_SIZE - 1; length++) {
        character = next_character(file);
        if (character == EOF || character == '\n' || character == REPORT_MARKER[0])
            break;
        text[length] = (char)character;
    }
    ungetc(character, file);
    text[length] = '\0';
    return true;
}

/* False if it holds nothing of Shunt's. */
static bool read_log(struct gathering *gathering, FILE *file, const char *path)
{
    char text[REPORT_LINE_SIZE];
    struct report_line line;
    uint64_t count = 0;
    uint64_t damaged = 0;

    for (; next_report(file, text); count++) {
        if (report_line_read(&line, text))
            take_line(gathering, &line);
        else
            damaged++;
    }
    if (damaged) {
        char *part =
            new_text("%" PRIu64 " %s of %s", damaged, plural(damaged, "line", "lines"), path);

        skip(part, "damaged or cut short");
        free(part);
    }
    if (ferror(file))
        skip(path, strerror(errno));
    return count || ferror(file);
}

static void read_counters(struct gathering *gathering, const char *path)
{
    struct survey ignored = {0};
    struct snapshot snapshot;

    if (!survey_read_file(&ignored, path, 0, &snapshot))
        return;
    snapshot_close_all(&snapshot);
    add_report(entry_for(gathering, &snapshot.header), &snapshot, UINT64_MAX);
}

static void note_empty(struct gathering *gathering, const char *path, bool is_named)
{
    if (is_named)
        skip(path, "it holds no report; was SHUNT_REPORT on?");
    else
        gathering->files_without_reports++;
}

/* `is_named`: by the user, who expects something of it. It may be a pipe. */
static void read_file(struct gathering *gathering, const char *path, bool is_named)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char start[sizeof COUNTERS_MAGIC] = "";

    if (!file) {
        survey_report_fault(&gathering->survey, path, errno);
        return;
    }
    if (pread(fileno(file), start, sizeof start - 1, 0) < 0)
        start[0] = '\0'; /* a pipe can only be a log */
    if (fnmatch("*" COUNTERS_FILE_SUFFIX, path, 0) == 0 || value_starts_with(start, COUNTERS_MAGIC))
        read_counters(gathering, path);
    else if (value_starts_with(start, "\x1f\x8b"))
        skip(path, "it is compressed; use `zcat FILE | shunt report -`");
    else if (!read_log(gathering, file, path))
        note_empty(gathering, path, is_named);
    fclose(file);
}

static void walk(struct gathering *gathering, char *const *paths)
{
    /* Kubernetes's folders of logs hold symbolic links. */
    FTS *tree = allocated(fts_open(paths, FTS_LOGICAL, NULL));

    for (FTSENT *found; (found = fts_read(tree));) {
        bool is_named = found->fts_level == FTS_ROOTLEVEL;

        if (found->fts_info == FTS_F ||
            (is_named && (found->fts_info == FTS_DEFAULT || strcmp(found->fts_path, "-") == 0)))
            read_file(gathering, found->fts_path, is_named);
        else if (found->fts_info == FTS_DNR || found->fts_info == FTS_NS)
            survey_report_fault(&gathering->survey, found->fts_path, found->fts_errno);
    }
    fts_close(tree);
}

static struct survey finish(struct gathering *gathering)
{
    struct entry *entry = gathering->entries;
    uint64_t incomplete = 0;

    HASH_CLEAR(hh, gathering->entries);
    for (struct entry *next = NULL; entry; entry = next) {
        next = entry->hh.next;
        incomplete += !entry->reports.count;
        for (size_t i = 0; i < entry->reports.count; i++)
            survey_keep(&gathering->survey, &entry->reports.processes[i]);
        free(entry->reports.processes);
        snapshot_free(&entry->growing);
        free(entry);
    }
    if (gathering->files_without_reports)
        say("skipping %" PRIu64 " %s with no report", gathering->files_without_reports,
            plural(gathering->files_without_reports, "file", "files"));
    if (incomplete)
        say("skipping %" PRIu64 " %s with lines missing from every report", incomplete,
            plural(incomplete, "process", "processes"));
    return gathering->survey;
}

struct survey gather(char *const *paths)
{
    struct gathering gathering = {0};

    walk(&gathering, paths);
    return finish(&gathering);
}

struct survey gather_log(FILE *log, const char *name)
{
    struct gathering gathering = {0};

    read_log(&gathering, log, name);
    return finish(&gathering);
}
