/* shunt probe: connects the two ends of the doctor's transfer, and waits for the upgrade. */
#include "cli/doctor/probe.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/timing.h"
#include "stats/reason.h"
#include "util/address.h"
#include "util/compiler.h"

enum { UPGRADE_SECONDS = 10, POLL_MS = 5 };

/* On Linux these also bound accept and connect. */
static int open_socket(int family, uint64_t timeout_ms)
{
    struct timeval timeout = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000};
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    }
    return fd;
}

static bool listen_at(int fd, const struct addrinfo *address)
{
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, PROBE_STREAMS) == 0;
}

/* Returns a listening or a connected socket, or -1 with the problem in `result`. */
static int reach(const struct probe_request *request, const char *host, bool listening,
                 struct probe_result *result)
{
    struct addrinfo *addresses;
    char port[16];
    int fd = -1;

    snprintf(port, sizeof port, "%u", request->port);

    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);

    if (error) {
        snprintf(result->problem, sizeof result->problem, "%s does not resolve: %s", host,
                 gai_strerror(error));
        return -1;
    }
    for (const struct addrinfo *each = addresses; each && fd < 0; each = each->ai_next) {
        fd = open_socket(each->ai_family, request->timeout_ms);
        if (fd >= 0 &&
            (listening ? listen_at(fd, each) : connect(fd, each->ai_addr, each->ai_addrlen) == 0))
            break;
        snprintf(result->problem, sizeof result->problem, "cannot %s %s port %s: %s",
                 listening ? "listen on" : "connect to", host, port,
                 strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(addresses);
    return fd;
}

static int accept_one(int listener, struct probe_result *result)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        snprintf(result->problem, sizeof result->problem, "%s",
                 errno == EAGAIN ? "nobody connected in time" : strerror(errno));
    return fd;
}

static bool may_yet_upgrade(const struct shunt_info *info)
{
    static const enum reason passing[] = {REASON_NONE, REASON_SHORT, REASON_SEARCHING,
                                          REASON_UPGRADING, REASON_NO_PEER};

    if (info->send_path != SHUNT_PATH_TCP && info->receive_path != SHUNT_PATH_TCP)
        return false;
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        if (strcmp(info->reason, reason_name(passing[i])) == 0)
            return true;
    }
    return false;
}

static void await_upgrade(int fd, const struct probe_request *request)
{
    /* The other end may be waiting for our bytes already, for as long as the timeout. */
    double patience = (double)request->timeout_ms / 1000 / 2;
    double deadline =
        monotonic_seconds() + (patience < UPGRADE_SECONDS ? patience : UPGRADE_SECONDS);
    struct shunt_info info;

    while (shunt_query(fd, &info) == 0 && may_yet_upgrade(&info) && monotonic_seconds() < deadline)
        sleep_ms(POLL_MS);
}

static size_t connections_for(const struct probe_request *request)
{
    return request->measures ? PROBE_STREAMS : 1;
}

static void use(const int *fds, bool first, const struct probe_request *request,
                struct probe_result *result)
{
    for (size_t i = 0; i < connections_for(request); i++)
        await_upgrade(fds[i], request);
    if (request->measures)
        probe_measure(fds, first, request->measure_ms, result);
    else
        probe_exchange(fds[0], first, request, result);
    for (size_t i = 0; i < connections_for(request); i++)
        close(fds[i]);
}

static void serve(int listener, const struct probe_request *request, struct probe_result *result)
{
    int fds[PROBE_STREAMS];

    for (size_t i = 0; i < connections_for(request); i++)
        if ((fds[i] = accept_one(listener, result)) < 0)
            return;
    close(listener);
    use(fds, false, request, result);
}

/* Each measurement has new processes, and the other end's may not listen yet. */
static void dial(const struct probe_request *request, const char *host, struct probe_result *result)
{
    double deadline = monotonic_seconds() + (request->measures ? UPGRADE_SECONDS : 0);
    int fds[PROBE_STREAMS];

    for (size_t i = 0; i < connections_for(request); i++) {
        while ((fds[i] = reach(request, host, false, result)) < 0 && monotonic_seconds() < deadline)
            sleep_ms(POLL_MS);
        if (fds[i] < 0)
            return;
    }
    use(fds, true, request, result);
}

static void probe_listening(const struct probe_request *request, struct probe_result *result)
{
    int listener = reach(request, request->host[0] ? request->host : "::", true, result);

    if (listener < 0 && !request->host[0])
        listener = reach(request, "0.0.0.0", true, result);
    if (listener < 0)
        return;
    if (!request->measures)
        say("listening on port %u; on the other host, run `shunt doctor --connect THIS-HOST --port "
            "%u`",
            request->port, request->port);
    serve(listener, request, result);
}

static void probe_loopback(struct probe_request *request, struct probe_result *result)
{
    union socket_address address = {0};

    request->port = 0;

    int listener = reach(request, "127.0.0.1", true, result);

    if (listener < 0 || getsockname(listener, &address.any, &(socklen_t){sizeof address}) != 0)
        return;
    request->port = ntohs(address.v4.sin_port);

    pid_t other_end = fork();

    if (other_end < 0) {
        snprintf(result->problem, sizeof result->problem, "cannot start a process: %m");
        return;
    }
    if (other_end == 0) {
        serve(listener, request, result);
        _exit(EXIT_SUCCESS);
    }
    close(listener);
    dial(request, "127.0.0.1", result);
    if (result->outcome != PROBE_COMPLETE)
        kill(other_end, SIGKILL);
    waitpid(other_end, NULL, 0);
}

static int probe_main(int argc, char **argv)
{
    struct probe_request request;
    struct probe_result result = {0};

    expect_no_more_operands(argc, argv);
    if (recv(STDIN_FILENO, &request, sizeof request, MSG_WAITALL) != sizeof request)
        die(EXIT_USAGE, "`shunt probe` is a part of `shunt doctor`");
    if (request.role == PROBE_LOOPBACK)
        probe_loopback(&request, &result);
    else if (request.role == PROBE_LISTEN)
        probe_listening(&request, &result);
    else
        dial(&request, request.host, &result);
    return write(STDIN_FILENO, &result, sizeof result) == sizeof result ? EXIT_SUCCESS
                                                                        : EXIT_FAILURE;
}

const struct command probe_command = {.name = "probe", .main = probe_main};
