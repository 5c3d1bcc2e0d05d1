#include "peer/neighbour.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "config/settings.h"
#include "peer/listener.h"
#include "runtime/log.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"
#include "stats/counters.h"
#include "util/clock.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK)

static PER_PROCESS struct {
    struct own_fd socket;
    struct socket_file file;
    _Atomic bool is_named;
    uint64_t deadline;
    struct task task;
} listener;

bool neighbours_have_directory(void)
{
    return sys(SYS_faccessat, AT_FDCWD, settings_run_dir(), F_OK) == 0;
}

static void path_of(uint64_t identity, char path[PATH_MAX + 32])
{
    snprintf(path, PATH_MAX + 32, "%s/shunt-%" PRIx64, settings_run_dir(), identity);
}

/* A path to what `file` holds open, however long its own is and whatever has that one now. */
static struct sockaddr_un address_through(const struct own_fd *file, const char *rest)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d%s", own_fd(file),
             rest);
    return address;
}

static long hold(struct own_fd *file, const char *path, int flags)
{
    return own_adopt(file, sys(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC | flags));
}

static long hold_socket(struct own_fd *file, uint64_t identity, struct socket_file *found)
{
    struct stat status = {0};
    char path[PATH_MAX + 32];

    path_of(identity, path);

    long error = hold(file, path, O_NOFOLLOW);
    if (!error)
        error = sys(SYS_fstat, own_fd(file), &status);
    *found = (struct socket_file){status.st_dev, status.st_ino};
    return error || S_ISSOCK(status.st_mode) ? error : -ENOTSOCK;
}

static long connect_to(const struct own_fd *file, struct own_fd *socket)
{
    struct sockaddr_un address = address_through(file, "");
    long error = unix_open(socket, STREAM);

    return error ? error : sys(SYS_connect, own_fd(socket), &address, sizeof address);
}

void peers_remove_files(void)
{
    char path[PATH_MAX + 32];

    if (!atomic_exchange(&listener.is_named, false))
        return;
    path_of(process_identity(), path);
    sys(SYS_unlinkat, AT_FDCWD, path, 0);
}

static void update(struct task *task)
{
    if (time_until(listener.deadline)) {
        task_schedule(task, DELAY_1_S);
        return;
    }
    peers_remove_files();
    service_close(&listener.socket);
}

static void admit(struct own_fd *socket)
{
    struct own_fd accepted = {0};
    int error = unix_accept(&accepted, socket);

    if (error == -EMFILE || error == -ENFILE || error == -ENOBUFS) {
        /* It would stay ready, and keep this thread busy. */
        listener.deadline = 0;
        update(&listener.task);
    }
    if (!error && (!searches_admit_neighbour() ||
                   peer_add_neighbour(&accepted, &(struct tuple){0}, 0, &listener.file)))
        counter_add(rejected, 1);
    own_close(&accepted);
}

static long bind_in_directory(void)
{
    struct own_fd folder = {0};
    char name[32];
    long error = hold(&folder, settings_run_dir(), O_DIRECTORY);

    snprintf(name, sizeof name, "/shunt-%" PRIx64, process_identity());

    struct sockaddr_un address = address_through(&folder, name);
    if (!error)
        error = unix_open(&listener.socket, STREAM);
    if (!error)
        error = sys(SYS_bind, own_fd(&listener.socket), &address, sizeof address);
    listener.is_named = !error;
    own_close(&folder);
    return error ? error : sys(SYS_listen, own_fd(&listener.socket), SOMAXCONN);
}

/* Somebody may have replaced the file since the bind, which only a call to it can show. */
static long open_to_others(void)
{
    struct own_fd file = {0};
    struct own_fd call = {0};
    struct ucred answerer = {0};
    long error = hold_socket(&file, process_identity(), &listener.file);

    if (!error)
        error = connect_to(&file, &call);
    if (!error)
        error = sys(SYS_getsockopt, own_fd(&call), SOL_SOCKET, SO_PEERCRED, &answerer,
                    &(socklen_t){sizeof answerer});
    if (!error && answerer.pid != process.pid)
        error = -EEXIST;
    own_close(&call);
    if (!error)
        error = unix_accept(&call, &listener.socket);
    own_close(&call);

    struct sockaddr_un address = address_through(&file, "");
    if (!error)
        error = sys(SYS_fchmodat, AT_FDCWD, address.sun_path, DEFFILEMODE);
    own_close(&file);
    return error;
}

static bool start_listening(void)
{
    service_close(&listener.socket); /* an exec that failed has removed its file */

    long error = bind_in_directory();

    if (!error)
        error = open_to_others();
    if (!error)
        error = service_watch(&listener.socket, EPOLLIN, admit);
    if (error)
        log_debug("cannot listen in %s: %s", settings_run_dir(), error_text((int)-error));
    listener.task.run = update;
    listener.deadline = error ? 0 : deadline_after(HANDSHAKE_TIME);
    update(&listener.task);
    return !error;
}

static const char *boot_id(void)
{
    static char id[sizeof((struct neighbour_hello *)NULL)->boot + 1];

    if (!id[0])
        own_read_text("/proc/sys/kernel/random/boot_id", id, sizeof id);
    return id;
}

void neighbour_invite(struct neighbour_hello *hello)
{
    memcpy(hello->magic, NEIGHBOUR_MAGIC, MAGIC_SIZE);
    memcpy(hello->boot, boot_id(), sizeof hello->boot);
    if (!listener.is_named && !start_listening())
        return;
    listener.deadline = deadline_after(HANDSHAKE_TIME);
    hello->file = listener.file;
}

bool neighbour_is_on_this_host(const struct neighbour_hello *hello)
{
    return memcmp(hello->boot, boot_id(), sizeof hello->boot) == 0;
}

enum reason neighbour_dial(const struct neighbour_hello *hello, struct own_fd *socket)
{
    struct own_fd file = {0};
    struct socket_file found;
    long error = hold_socket(&file, hello->identity, &found);

    if (!error && memcmp(&found, &hello->file, sizeof found) != 0)
        error = -EEXIST;
    if (!error)
        error = connect_to(&file, socket);
    own_close(&file);
    if (error == -EMFILE || error == -ENFILE)
        return REASON_NO_DESCRIPTORS;
    return error ? REASON_NO_RUN_DIR : REASON_NONE;
}
