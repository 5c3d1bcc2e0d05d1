/* Shells that write on a socket which has leaked to them, and which Shunt enters or does not. */
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "rig/rig.h"
#include "shunt.h"

#define STATIC_SHELL "/bin/busybox"

/* A shell takes only one digit. */
enum { LEAKED = 9, NOBODY = 65534 };
#define COMMAND "printf 'two ' >&9"

static char *const shell[] = {"sh", "-c", COMMAND, NULL};

static void spawn(const char *file, char *const *arguments)
{
    pid_t child;

    REQUIRE(posix_spawnp(&child, file, NULL, NULL, arguments, environ) == 0);
    reap(child);
}

static void spawn_open_file(int file, char *const *arguments)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    spawn(path, arguments);
}

/* The duplicate stays open, for the interpreter to read. */
static void spawn_script(const char *script)
{
    spawn_open_file(MUST(dup(file_holding(script, strlen(script)))), (char *[]){"script", NULL});
}

static void need_static_shell(void)
{
    if (access(STATIC_SHELL, X_OK) != 0)
        skip("busybox-static is not installed");
}

static void with_shunt(void)
{
    spawn("/bin/sh", shell);
}

static void with_another_preload(void)
{
    setenv("LD_PRELOAD", "libm.so.6", true);
    spawn("/bin/sh", shell);
}

static void switched_off(void)
{
    setenv("SHUNT_TRANSPORTS", "none", true);
    spawn("/bin/sh", shell);
}

/* The parent cannot tell, so the child hands the socket back as it loads. */
static void switched_off_by_a_typo(void)
{
    setenv("SHUNT_TRANSPORT", "none", true);
    MUST(dup2(MUST(open("/dev/null", O_WRONLY)), STDERR_FILENO));
    spawn("/bin/sh", shell);
}

static void static_by_path(void)
{
    need_static_shell();
    spawn(STATIC_SHELL, shell);
}

static void static_by_search(void)
{
    need_static_shell();
    setenv("PATH", "/nowhere:/bin", true);
    spawn("busybox", shell);
}

static void static_by_system(void)
{
    need_static_shell();
    note_status("the shell", system(STATIC_SHELL " sh -c \"" COMMAND "\""));
}

static void static_by_script(void)
{
    need_static_shell();
    spawn_script("#! " STATIC_SHELL " sh\n" COMMAND "\n");
}

/* Only root can give the file away, and so make the loader ignore LD_PRELOAD. */
static void setgid_shell(void)
{
    int copy = MUST(memfd_create("sh", 0));

    MUST(sendfile(copy, MUST(open("/bin/sh", O_RDONLY)), NULL, INT_MAX));
    SEE(fchown(copy, -1, NOBODY));
    MUST(fchmod(copy, S_ISGID | ACCESSPERMS));
    spawn_open_file(copy, shell);
}

static void receive_text(struct end *end)
{
    char text[32];

    PEEKED(end, text, recv(end->fd, text, sizeof text, MSG_WAITALL));
    SEE(recv(end->fd, text, sizeof text, 0));
}

static void write_around(void (*run_shell)(void), const char *reason)
{
    struct shunt_info info;

    MUST(dup2(near->fd, LEAKED));
    at(far, watch_by_epoll);
    MUST(write(near->fd, "one ", 4));
    run_shell();
    at(far, stop_watching);
    SEE(write(near->fd, "three", 5));
    if (shunt_query(near->fd, &info) == 0 && expected_path() != SHUNT_PATH_TCP &&
        strcmp(info.reason, reason) != 0)
        fail("the reason is %s", info.reason);
    shut(near, SHUT_WR);
    at(far, receive_text);
}

static const struct {
    const char *name;
    void (*run)(void);
} plain_shells[] = {
    {"another_preload", with_another_preload},
    {"switched_off", switched_off},
    {"switched_off_by_a_typo", switched_off_by_a_typo},
    {"static", static_by_path},
    {"static_by_search", static_by_search},
    {"static_by_system", static_by_system},
    {"static_by_script", static_by_script},
    {"setgid", setgid_shell},
};

CASE_FOR_EACH(without_shunt_its_bytes_keep_their_place, PLAIN, plain_shells)
{
    write_around(each->run, "exec");
}

CASE(with_shunt_it_asks_for_the_socket, PLAIN)
{
    write_around(with_shunt, "shared");
}

CASE(a_script_that_ignores_it_leaves_it_accelerated, STAYS_FAST)
{
    spawn_script("#!/usr/bin/env sh\n/bin/true\n");
}

CASE(the_library_may_be_named_without_its_path, STAYS_FAST)
{
    char *folder = strdupa(getenv("LD_PRELOAD") ?: "");
    char *slash = strrchr(folder, '/');

    if (slash) {
        *slash = '\0';
        setenv("LD_LIBRARY_PATH", folder, true);
        setenv("LD_PRELOAD", slash + 1, true);
    }
    note_status("the shell", system("/bin/true; /bin/true"));
}
