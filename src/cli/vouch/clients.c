#include "cli/vouch/clients.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#include "cli/command.h"
#include "cli/timing.h"
#include "cli/vouch/authority.h"
#include "cli/vouch/request.h"

enum { CLIENTS_OF_A_USER = 512, EVENTS_AT_ONCE = 64, TICK_US = 2000, PERIOD_MS = 100 };

/* A user's requests wait for the next period once they have taken this part of one. */
#define SHARE_OF_A_USER 0.25

/* The library hangs up after two idle seconds. */
#define IDLE_SECONDS 10.0

struct user {
    uid_t uid;
    struct client *clients;
    unsigned client_count;
    double spent; /* seconds, less the allowance of each period since */
    bool is_paused;
    UT_hash_handle hh;
};

struct client {
    int socket;
    struct user *user;
    double heard_at;
    struct client *prev, *next;
};

static struct user *users;
static int events;

static double allowance(void)
{
    return SHARE_OF_A_USER * PERIOD_MS / 1000;
}

static void watch(int socket, struct client *client, bool on)
{
    epoll_ctl(events, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket,
              &(struct epoll_event){EPOLLIN, {.ptr = client}});
}

static void pause_user(struct user *user, bool is_paused)
{
    for (struct client *client = user->clients; client && is_paused != user->is_paused;
         client = client->next)
        watch(client->socket, client, !is_paused);
    user->is_paused = is_paused;
}

static void drop(struct client *client)
{
    DL_DELETE(client->user->clients, client);
    client->user->client_count--;
    close(client->socket);
    free(client);
}

static struct user *user_for(uid_t uid)
{
    struct user *user = NULL;

    HASH_FIND(hh, users, &uid, sizeof uid, user);
    if (!user) {
        user = allocated(calloc(1, sizeof *user));
        user->uid = uid;
        HASH_ADD(hh, users, uid, sizeof uid, user);
    }
    return user;
}

/* Returns who called, if that is known. With no descriptor free, it listens again in a period. */
static struct user *admit(int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct ucred caller = {.uid = (uid_t)-1};

    if (socket < 0) {
        watch(listener, NULL, false);
        return NULL;
    }
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof caller});

    struct user *user = user_for(caller.uid);
    if (user->client_count == CLIENTS_OF_A_USER) {
        close(socket);
        return user;
    }

    struct client *client = allocated(malloc(sizeof *client));
    *client = (struct client){.socket = socket, .user = user, .heard_at = monotonic_seconds()};
    DL_APPEND(user->clients, client);
    user->client_count++;
    if (!user->is_paused)
        watch(socket, client, true);
    return user;
}

/* One request at a time, so that every caller gets its turn. */
static struct user *serve(struct client *client)
{
    struct user *user = client->user;
    char bytes[sizeof(struct vouch_request) + 1];
    struct vouch_request request;
    ssize_t size = recv(client->socket, bytes, sizeof bytes, 0);

    if (size < 0 || !request_is_sound(bytes, (size_t)size, &request)) {
        drop(client);
        return user;
    }

    struct vouch_answer answer = authority_answer(&request, user->uid);
    client->heard_at = monotonic_seconds();
    if (send(client->socket, &answer, sizeof answer, MSG_NOSIGNAL) < 0)
        drop(client);
    return user;
}

static void begin_period(int listener, double now)
{
    watch(listener, NULL, true);
    for (struct user *user = users, *next = NULL; user; user = next) {
        next = user->hh.next;
        for (struct client *client = user->clients, *after = NULL; client; client = after) {
            after = client->next;
            if (now > client->heard_at + IDLE_SECONDS)
                drop(client);
        }
        user->spent = user->spent > allowance() ? user->spent - allowance() : 0;
        pause_user(user, user->spent > allowance());
        if (!user->clients && user->spent == 0) {
            HASH_DEL(users, user);
            free(user);
        }
    }
}

static void do_nothing(int number)
{
    (void)number;
}

/* Whoever drops a socket that a caller has passed along waits for its SO_LINGER, or for a signal.
 */
static void tick(bool on)
{
    struct timeval period = {.tv_usec = on ? TICK_US : 0};

    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void clients_serve(int listener)
{
    struct epoll_event ready[EVENTS_AT_ONCE];
    double period_end = 0;

    events = epoll_create1(EPOLL_CLOEXEC);
    if (events < 0)
        die(EXIT_FAILURE, "cannot make an epoll set: %m");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
    watch(listener, NULL, true);
    for (int count = 0;;
         count = epoll_wait(events, ready, EVENTS_AT_ONCE, users || count > 0 ? PERIOD_MS : -1)) {
        tick(true);
        for (int i = 0; i < count; i++) {
            double began = monotonic_seconds();
            struct user *user = ready[i].data.ptr ? serve(ready[i].data.ptr) : admit(listener);

            if (user && (user->spent += monotonic_seconds() - began) > allowance())
                pause_user(user, true);
        }
        if (monotonic_seconds() >= period_end || !count) {
            begin_period(listener, monotonic_seconds());
            period_end = monotonic_seconds() + PERIOD_MS / 1000.0;
        }
        tick(false);
    }
}
