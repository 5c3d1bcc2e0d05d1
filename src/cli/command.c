#include "cli/command.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "config/settings.h"
#include "config/settings_values.h"

static const struct command *current;

int command_start(const struct command *command, int argc, char **argv)
{
    current = command;
    return command->main(argc, argv);
}

static bool is_optional(const struct command_option *option)
{
    return option->argument && option->argument[0] == '[';
}

static void print_option(const struct command_option *option)
{
    char *form = new_text("-%c, --%s%s%s", option->letter, option->name,
                          is_optional(option) ? "" : " ", option->argument ? option->argument : "");

    printf("  %-24s %s\n", form, option->meaning);
    free(form);
}

void command_print_help(const struct command *command)
{
    printf("Usage: shunt %s [OPTION]...%s%s\n%s.\n\n", command->name, *command->operands ? " " : "",
           command->operands, command->summary);
    for (const struct command_option *option = command->options; option->name; option++)
        print_option(option);
    print_option(&(struct command_option){'h', "help", NULL, "Show this help"});
    printf("\n%s", command->details);
}

int next_option(int argc, char **argv)
{
    struct option names[COMMAND_OPTIONS_MAX + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * COMMAND_OPTIONS_MAX + sizeof "+:h"] = "";
    char *end = stpcpy(letters, current->takes_command ? "+:h" : ":h");

    for (size_t i = 0; current->options[i].name; i++) {
        const struct command_option *option = &current->options[i];

        names[i + 1] = (struct option){option->name,
                                       is_optional(option) ? optional_argument : !!option->argument,
                                       NULL, option->letter};
        *end++ = option->letter;
        if (option->argument && !is_optional(option))
            *end++ = ':';
    }

    int letter = getopt_long(argc, argv, letters, names, NULL);

    if (letter == 'h') {
        command_print_help(current);
        exit(EXIT_SUCCESS);
    }
    if (letter == ':')
        usage_error("%s needs a value", argv[optind - 1]);
    if (letter == '?' && optopt && !strchr(letters, optopt))
        usage_error("-%c is not an option", optopt);
    if (letter == '?')
        usage_error("%s is not an option", argv[optind - 1]);
    return letter < 0 ? 0 : letter;
}

void expect_no_more_operands(int argc, char **argv)
{
    if (optind < argc)
        usage_error("unexpected argument \"%s\"", argv[optind]);
}

uint64_t read_count(const char *what, const char *text, uint64_t min, uint64_t max)
{
    uint64_t count;

    if (!value_count(text, max, &count) || count < min)
        usage_error("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", what,
                    min, max, text);
    return count;
}

uint64_t read_milliseconds(const char *what, const char *text)
{
    enum { DAY_MS = 24 * 3600 * 1000 };
    char *in_seconds = new_text("%ss", text);
    uint64_t milliseconds;

    if (!value_duration(in_seconds, MILLISECOND, DAY_MS, &milliseconds) &&
        !value_duration(text, MILLISECOND, DAY_MS, &milliseconds))
        usage_error("%s must be a time, such as 2, 0.5 or 250ms, not \"%s\"", what, text);
    free(in_seconds);
    return milliseconds;
}

static void complain(const char *complaint)
{
    say("%s", complaint);
}

bool load_settings(void)
{
    return settings_read(environ, complain) == 0;
}

static void say_list(const char *format, va_list arguments)
{
    char message[2 * PATH_MAX];

    vsnprintf(message, sizeof message, format, arguments);
    fprintf(stderr, "shunt: %s\n", message);
}

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void die(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    exit(status);
}

void usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try `shunt %s%s--help`.\n", current ? current->name : "", current ? " " : "");
    exit(EXIT_USAGE);
}

void *allocated(void *memory)
{
    if (!memory)
        die(EXIT_FAILURE, "out of memory");
    return memory;
}

char *new_text(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);

    int length = vasprintf(&text, format, arguments);

    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

void add_word(char ***words, char *word)
{
    size_t count = 0;

    while (*words && (*words)[count])
        count++;
    *words = allocated(reallocarray(*words, count + 2, sizeof word));
    (*words)[count] = word;
    (*words)[count + 1] = NULL;
}

void free_words(char **words)
{
    for (char **word = words; word && *word; word++)
        free(*word);
    free(words);
}
