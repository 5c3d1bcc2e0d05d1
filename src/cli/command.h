/* What the subcommands share: their description, their options, and how they fail. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* Besides EXIT_SUCCESS and EXIT_FAILURE. The last three follow env(1). */
enum {
    EXIT_USAGE = 2,
    EXIT_NOT_ACCELERATED = 3,
    EXIT_CANNOT_PREPARE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

struct command_option {
    char letter;
    const char *name;
    const char *argument; /* NULL: it takes none; "[=NAME]": the long form may */
    const char *meaning;
};

enum { COMMAND_OPTIONS_MAX = 9 };

struct command {
    const char *name;
    const char *operands;
    const char *summary; /* NULL: for Shunt's own use, and left out of the help */
    const char *details;
    bool takes_command; /* its options end at the first operand */
    struct command_option options[COMMAND_OPTIONS_MAX + 1];
    int (*main)(int argc, char **argv);
};

extern const struct command run_command, stat_command, doctor_command, compare_command,
    estimate_command, report_command, off_command, on_command, config_command, keygen_command,
    vouch_command, spark_conf_command, probe_command;

int command_start(const struct command *command, int argc, char **argv);
void command_print_help(const struct command *command);

/* The next option's letter, or 0; as with getopt, see optarg and optind. It answers --help. */
int next_option(int argc, char **argv);
void expect_no_more_operands(int argc, char **argv);

/* Each reads `text`, or exits with a usage error that names `what`. */
uint64_t read_count(const char *what, const char *text, uint64_t min, uint64_t max);
uint64_t read_milliseconds(const char *what, const char *text); /* a bare number is seconds */

/* Reads the settings. False if any is faulty, in which case it has said so. */
bool load_settings(void);

/* Each writes one line on stderr. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
__attribute__((format(printf, 2, 3), noreturn)) void die(int status, const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void usage_error(const char *format, ...);

/* These exit when memory runs out. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *new_text(const char *format, ...);
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* A list of new texts that ends with NULL, or is NULL. The first takes over `word`. */
void add_word(char ***words, char *word);
void free_words(char **words);

/* Frees a uthash table and its items. */
#define FREE_HASH(table)                                                                           \
    do {                                                                                           \
        __auto_type item_ = (table);                                                               \
        HASH_CLEAR(hh, table);                                                                     \
        for (void *next_ = NULL; item_; item_ = next_) {                                           \
            next_ = item_->hh.next;                                                                \
            free(item_);                                                                           \
        }                                                                                          \
    } while (0)
