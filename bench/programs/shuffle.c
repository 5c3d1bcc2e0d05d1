/*
 * Usage: shuffle ADDRESS PEERS ROUNDS NUMBER
 *
 * One of PEERS processes, each of which fetches a megabyte from every other in each round. As in
 * Spark, a connection lasts. It says "listening" and "fetched", and goes on at a byte of its input.
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "measure.h"

enum { FIRST_PORT = 20000, BLOCK = 1000 * 1000, PIECE = 64 << 10 };

static char block[BLOCK];

static void *serve(void *argument)
{
    int fd = *(int *)argument;

    while (recv(fd, &(char){0}, 1, 0) == 1)
        if (send(fd, block, sizeof block, MSG_NOSIGNAL) != sizeof block)
            err(1, "send");
    return NULL;
}

static void *accept_all(void *listener)
{
    for (;;) {
        int *fd = allocate(sizeof *fd);

        *fd = accept(*(int *)listener, NULL, NULL);
        if (*fd < 0 || pthread_create(&(pthread_t){0}, NULL, serve, fd) != 0)
            err(1, "accept");
    }
}

static void fetch(int fd)
{
    static char piece[PIECE];

    if (send(fd, "", 1, 0) != 1)
        err(1, "send");
    for (ssize_t left = BLOCK, got = 0; left; left -= got)
        if ((got = recv(fd, piece, sizeof piece, 0)) <= 0)
            err(1, "recv");
}

static void say_and_wait(const char *word)
{
    puts(word);
    fflush(stdout);
    if (read(STDIN_FILENO, &(char){0}, 1) != 1)
        errx(1, "the input has ended");
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET};

    if (argc != 5 || inet_pton(AF_INET, argv[1], &address.sin_addr) != 1)
        errx(2, "usage: shuffle ADDRESS PEERS ROUNDS NUMBER");

    static int listener;
    int peers = (int)parse_number(argv[2]);
    int rounds = (int)parse_number(argv[3]);
    int number = (int)parse_number(argv[4]);
    int *fds = allocate((size_t)peers * sizeof *fds);

    listener = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_port = htons((uint16_t)(FIRST_PORT + number));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, peers) != 0 ||
        pthread_create(&(pthread_t){0}, NULL, accept_all, &listener) != 0)
        err(1, "listen");
    say_and_wait("listening");
    for (int step = 1; step < peers; step++) {
        fds[step] = socket(AF_INET, SOCK_STREAM, 0);
        address.sin_port = htons((uint16_t)(FIRST_PORT + (number + step) % peers));
        if (connect(fds[step], (struct sockaddr *)&address, sizeof address) != 0)
            err(1, "connect");
    }
    for (int round = 0; round < rounds; round++)
        for (int step = 1; step < peers; step++)
            fetch(fds[step]);
    say_and_wait("fetched");
    report("cpu_ns", (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    say_and_wait("reported");
    _exit(0);
}
