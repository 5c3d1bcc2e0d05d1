/* shunt vouch: holds the cluster's secret for a host, so that its users need not. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output/text.h"
#include "cli/vouch/authority.h"
#include "cli/vouch/clients.h"
#include "config/secret.h"
#include "config/vouch_place.h"

enum { SUFFIX_DIGITS = 8 };

static void check_directory(void)
{
    const char *path = settings_run_dir();
    struct stat status;

    if (mkdir(path, 0700) == 0)
        chmod(path, S_ISVTX | ACCESSPERMS);
    if (stat(path, &status) != 0)
        die(EXIT_FAILURE, "cannot use the run directory, %s: %m", path);
    if (geteuid() != 0 && status.st_uid != geteuid())
        die(EXIT_FAILURE,
            "%s belongs to user %u, so programs would not believe user %u; change its owner", path,
            status.st_uid, geteuid());
    if (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX))
        die(EXIT_FAILURE, "others could remove its socket from %s; give that mode 1777 or 755",
            path);
}

/*
 * The socket takes the place of whatever has its name, such as that of an earlier service. It stays
 * when this one ends, so that programs know to ask again.
 */
static int listen_in_directory(void)
{
    struct sockaddr_un address;
    struct sockaddr_un draft = {.sun_family = AF_UNIX};
    char suffix[SUFFIX_DIGITS + 1];
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    random_hex(suffix, sizeof suffix);
    if (!vouch_address(&address) ||
        snprintf(draft.sun_path, sizeof draft.sun_path, "%s/%s", settings_run_dir(), suffix) < 0)
        die(EXIT_FAILURE,
            "a socket cannot be named in %s: the path is too long, or /proc is missing",
            settings_run_dir());
    umask(S_IXUSR | S_IXGRP | S_IXOTH);
    if (listener < 0 || bind(listener, (struct sockaddr *)&draft, sizeof draft) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        (rename(draft.sun_path, address.sun_path) != 0 &&
         renameat2(AT_FDCWD, draft.sun_path, AT_FDCWD, address.sun_path, RENAME_EXCHANGE) != 0))
        die(EXIT_FAILURE, "cannot listen at %s: %m", address.sun_path);
    say("listening at %s", address.sun_path);
    return listener;
}

static int vouch_main(int argc, char **argv)
{
    struct rlimit files;

    while (next_option(argc, argv))
        continue;
    expect_no_more_operands(argc, argv);
    load_settings();
    authority_open();
    check_directory();
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    clients_serve(listen_in_directory());
}

const struct command vouch_command = {
    .name = "vouch",
    .operands = "",
    .summary = "Hold the secret for this host, so that its users need none",
    .details =
        "It serves the programs of this network namespace that can read no secret, and gives\n"
        "each user keys for that user's own connections alone. Run it on every host, as a\n"
        "user who owns the run directory and alone can read " SECRET_SYSTEM_FILE ".\n"
        "It reads that file again every second.\n\n"
        "Exit status: 1 if it cannot start. Otherwise it runs until it is killed.\n",
    .main = vouch_main,
};
