#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "config/secret.h"
#include "config/vouch_place.h"
#include "protocol/subject.h"

enum { PATIENCE_SECONDS = 2 };

/* A TCP socket can be connected to itself. */
static bool connect_to_itself(int fd, struct tuple *tuple)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;

    if (bind(fd, any, sizeof address) != 0 ||
        getsockname(fd, any, &(socklen_t){sizeof address}) != 0 ||
        connect(fd, any, sizeof address) != 0 || !endpoint_from_sockaddr(&tuple->local, any))
        return false;
    tuple->remote = tuple->local;
    return true;
}

/* Returns what is wrong, or NULL. */
static const char *ask_service(int service, int connection, const struct sockaddr_un *address)
{
    struct tuple tuple = {0};
    struct vouch_answer answer = {0};

    setsockopt(service, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS, 0},
               sizeof(struct timeval));
    setsockopt(service, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){PATIENCE_SECONDS, 0},
               sizeof(struct timeval));
    if (!connect_to_itself(connection, &tuple))
        return "cannot be tried, since the loopback interface is down";
    if (connect(service, (const struct sockaddr *)address, sizeof *address) != 0)
        return errno == ECONNREFUSED ? "is not running" : strerror(errno);

    struct vouch_request request = {1, subject_about(SUBJECT_CONNECTION, &tuple)};
    if (send(service, &request, sizeof request, MSG_NOSIGNAL) < 0 ||
        recv(service, &answer, sizeof answer, 0) != sizeof answer)
        return "does not answer";
    return answer.is_granted ? NULL : "refuses, as it does when its own secret is faulty";
}

static void check_service(void)
{
    int service = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;

    vouch_address(&address);

    const char *fault = ask_service(service, connection, &address);
    if (fault)
        finding(VERDICT_FAIL, "secret", "see `systemctl status shunt-vouch`",
                "this user has none, and shunt vouch at %s %s", address.sun_path, fault);
    else
        finding(VERDICT_OK, "secret", NULL, "this user needs none: shunt vouch answers at %s",
                address.sun_path);
    close(service);
    close(connection);
}

/* Whether the user's own file hides another secret, which the cluster's daemons would have. */
static bool hides_clusters(const struct secret *own)
{
    static struct secret systems;

    if (settings.secret_given || settings.secret_file[0] ||
        strcmp(own->source, SECRET_SYSTEM_FILE) == 0)
        return false;
    memcpy(settings.secret_file, SECRET_SYSTEM_FILE, sizeof SECRET_SYSTEM_FILE);

    enum reason reason = secret_read(&systems);
    settings.secret_file[0] = '\0';
    if (reason)
        return reason != REASON_NO_SECRET || vouch_is_installed();
    return systems.length != own->length || memcmp(systems.bytes, own->bytes, own->length) != 0;
}

void check_secret(void)
{
    static struct secret secret;
    static struct secret second;
    bool is_sound = secret_read(&secret) == REASON_NONE;

    if (!is_sound && secret.is_out_of_reach && vouch_is_installed())
        check_service();
    else if (!is_sound)
        finding(VERDICT_FAIL, "secret",
                "give every host the same secret, in a file that only this user can read; or for "
                "several users, run `shunt vouch`",
                "%s", secret.problem);
    else if (secret_read_second(&second, &secret) != REASON_NONE)
        finding(VERDICT_FAIL, "secret", NULL, "%s", second.problem);
    else if (hides_clusters(&secret))
        finding(VERDICT_WARN, "secret", "remove it, unless your peers have it too",
                "read from %s, which hides the cluster's; connections to its daemons stay on TCP",
                secret.source);
    else if (second.length)
        finding(VERDICT_WARN, "secret", "remove the second when every process has the new secret",
                "read from %s, and the one in %s is accepted too", secret.source, second.source);
    else if (secret.is_shared)
        finding(VERDICT_WARN, "secret",
                "give it mode 600, and run `shunt vouch` for the other users",
                "read from %s; whoever is in its group can read, write into and reset the others' "
                "connections, even with Kerberos",
                secret.source);
    else
        finding(VERDICT_OK, "secret", NULL, "read from %s", secret.source);
}
