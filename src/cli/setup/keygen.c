/* shunt keygen: makes the cluster's secret. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "cli/ownership.h"
#include "config/secret.h"
#include "config/vouch_place.h"

enum { DIGITS = 64 };

static char *default_path(void)
{
    if (settings.secret_file[0])
        return new_text("%s", settings.secret_file);
    if (!settings.home[0])
        usage_error("HOME is not set, so name a file, such as " SECRET_SYSTEM_FILE);
    return new_text("%s" SECRET_USER_FILE, settings.home);
}

/* They stay open to others, so that the file alone decides which group may read the secret. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && (mkdir(path, 0755) != 0 || chmod(path, 0755) != 0))
            die(EXIT_FAILURE, "cannot make %s: %m", path);
        *slash = '/';
    }
}

/* The file appears whole or not at all, since running programs may read it at any moment. */
static void save(const char *path, const char *secret, bool replace)
{
    struct stat status;
    bool exists = lstat(path, &status) == 0;

    if (exists && !S_ISREG(status.st_mode))
        die(EXIT_FAILURE, "%s is not a regular file", path);

    char *draft = new_text("%s.XXXXXX", path);
    int fd = mkstemp(draft);

    if (fd < 0)
        die(EXIT_FAILURE, "cannot write %s: %m", path);
    /* Whoever was given the old secret, short of the world, can read the new one. */
    if (exists && !(status.st_mode & S_IRWXO))
        copy_owner_and_mode(fd, &status, S_IRWXU | S_IRWXG);

    bool saved = dprintf(fd, "%s\n", secret) > 0 && fsync(fd) == 0 &&
                 (replace ? rename(draft, path) : link(draft, path)) == 0;
    int error = errno;

    close(fd);
    unlink(draft);
    free(draft);
    if (!saved && error == EEXIST)
        die(EXIT_FAILURE, "%s exists; --force replaces it, and every host then needs the new one",
            path);
    if (!saved)
        die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(error));
}

static int keygen_main(int argc, char **argv)
{
    char secret[DIGITS + 1];
    bool force = false;

    for (int option; (option = next_option(argc, argv));)
        force |= option == 'f';
    load_settings();

    char *path = optind < argc ? new_text("%s", argv[optind++]) : default_path();

    expect_no_more_operands(argc, argv);
    if (!path[0])
        usage_error("the file's name is empty");
    random_hex(secret, sizeof secret);
    if (strcmp(path, "-") == 0) {
        puts(secret);
    } else {
        make_parents(path);
        save(path, secret, force);
        printf("Wrote a new secret to %s.\nCopy it to every host, and keep it private there.\n",
               path);
        if (settings.secret_given)
            say("warning: SHUNT_SECRET is set, and is used instead of any file");
        if (strstr(path, SECRET_USER_FILE) &&
            (access(SECRET_SYSTEM_FILE, F_OK) == 0 || vouch_is_installed()))
            say("warning: it hides the cluster's secret, so your connections to the cluster's "
                "daemons will stay on TCP. If you did not mean that, remove %s",
                path);
    }
    free(path);
    return EXIT_SUCCESS;
}

const struct command keygen_command = {
    .name = "keygen",
    .operands = "[FILE]",
    .summary = "Make the secret that RDMA between hosts needs",
    .details = "FILE is SHUNT_SECRET_FILE, or else ~" SECRET_USER_FILE ", and gets mode 0600.\n"
               "A FILE of - prints the secret instead.\n\n"
               "Exit status: 1 if the file exists or cannot be written.\n",
    .options = {{'f', "force", NULL, "Replace an existing secret, keeping its owner and group"}},
    .main = keygen_main,
};
