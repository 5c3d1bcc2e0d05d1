/* The shunt command: picks the subcommand. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "commit.h"
#include "config/settings_values.h"
#include "protocol/greeting.h"

static const struct command *const commands[] = {
    &run_command,     &stat_command,
    &doctor_command,  &estimate_command,
    &compare_command, &report_command,
    &off_command,     &on_command,
    &config_command,  &keygen_command,
    &vouch_command,   &spark_conf_command,
    &probe_command,   NULL,
};

static void print_help(FILE *out)
{
    fputs("Usage: shunt COMMAND [OPTION]...\n"
          "Move an unmodified program's TCP traffic onto RDMA or shared memory.\n\n"
          "Commands:\n",
          out);
    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->summary)
            fprintf(out, "  %-11s %s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nOptions:\n"
          "  -h, --help     Show this help; `shunt COMMAND --help` shows a command's\n"
          "  -V, --version  Show the version\n",
          out);
}

static const struct command *command_named(const char *name)
{
    const char *near_miss = NULL;

    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0)
            return *command;
        if ((*command)->summary && value_distance(name, (*command)->name) <= 2)
            near_miss = (*command)->name;
    }
    if (near_miss)
        usage_error("\"%s\" is not a command; did you mean `shunt %s`?", name, near_miss);
    if (name[0] == '-')
        usage_error("%s is not an option", name);
    usage_error("\"%s\" is not a command; to run a program, use `shunt run -- %s`", name, name);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "-V") == 0 || value_is(argv[1], "--version version"))
        printf("shunt " SHUNT_VERSION " (commit " SHUNT_COMMIT ", protocol %d)\n",
               PROTOCOL_VERSION);
    else if (!value_is(argv[1], "-h --help help"))
        return command_start(command_named(argv[1]), argc - 1, argv + 1);
    else if (argc > 2 && command_named(argv[2])->summary)
        command_print_help(command_named(argv[2]));
    else
        print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}
