/* The server: one thread for all connections with epoll or in a series, otherwise one for each. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "traffic.h"

static int listener;

static size_t buffer_size(void)
{
    return options.stream && options.size < STREAM_READ ? STREAM_READ : options.size;
}

/* Returns false once the client has closed. */
static bool serve_once(int fd, char *buffer)
{
    size_t received;

    if (options.packets)
        return serve_packet(fd, buffer);
    if (!options.stream) {
        if (!receive_all(fd, buffer, options.size))
            return false;
        send_all(fd, buffer, options.size);
        return true;
    }
    received = receive_some(fd, buffer, buffer_size());
    if (received && buffer[received - 1] == STREAM_END)
        send_all(fd, &buffer[received - 1], 1);
    return received;
}

static int accept_connection(void)
{
    int fd = accept(listener, NULL, NULL);

    if (fd < 0)
        err(1, "accept");
    prepare_connection(fd);
    return fd;
}

static void start_thread(void *(*run)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run, NULL) || pthread_detach(thread))
        errx(1, "cannot start a thread");
}

static void *serve_one(void *unused)
{
    char *buffer = allocate(buffer_size());
    int fd = accept_connection();

    start_thread(serve_one);
    while (serve_once(fd, buffer))
        continue;
    close(fd);
    return unused;
}

static void serve_in_child(int fd)
{
    pid_t child = fork();

    if (child == 0) {
        serve_fetch(fd);
        exit(0);
    }
    close(fd);
    if (waitpid(child, NULL, 0) != child)
        err(1, "fork");
}

static void *serve_in_turn(void *unused)
{
    for (;;)
        (options.forks ? serve_in_child : serve_fetch)(accept_connection());
    return unused;
}

static void *serve_all(void *unused)
{
    char *buffer = allocate(buffer_size());
    int epoll = open_epoll();
    struct epoll_event events[64];
    int ready;

    (void)unused;
    watch(epoll, listener);
    while ((ready = epoll_wait(epoll, events, sizeof events / sizeof *events, -1)) >= 0) {
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;

            if (fd == listener)
                watch(epoll, accept_connection());
            else if (!serve_once(fd, buffer))
                close(fd);
        }
    }
    err(1, "epoll_wait");
}

static int bound_socket(int type)
{
    int fd = open_socket(type);
    int on = 1;

    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&options.address, sizeof options.address))
        err(1, "bind");
    return fd;
}

void run_server(void)
{
    int control = bound_socket(SOCK_DGRAM);

    prepare_fetches();
    listener = bound_socket(SOCK_STREAM);
    if (listen(listener, SOMAXCONN))
        err(1, "listen");
    start_thread(options.series               ? serve_in_turn
                 : options.wait == WAIT_EPOLL ? serve_all
                                              : serve_one);
    answer_snapshot_requests(control);
}
