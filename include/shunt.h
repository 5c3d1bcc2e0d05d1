/*
 * Asks Shunt which path a socket is on, why, and how many bytes each path carried.
 *
 * There is nothing to link: the question travels through getsockopt, which the preload answers.
 */
#ifndef SHUNT_H
#define SHUNT_H

#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

/* The getsockopt level and option, for languages that cannot include this header. */
#define SOL_SHUNT 0x5348
#define SHUNT_SO_INFO 1

enum shunt_path {
    SHUNT_PATH_TCP = 0,
    SHUNT_PATH_SHM = 1,
    SHUNT_PATH_VERBS = 2,
    SHUNT_PATH_RSOCKET = 3,
};

/* Later versions only append fields. */
struct shunt_info {
    uint32_t send_path;    /* enum shunt_path: where the next byte sent will go */
    uint32_t receive_path; /* enum shunt_path: where the peer's next byte will travel */
    uint64_t sent_tcp;     /* the program's bytes, by the path that accepted them */
    uint64_t sent_fast;
    uint64_t received_tcp; /* the program's bytes, by the path that delivered them */
    uint64_t received_fast;
    uint64_t window; /* bytes of buffer that the connection holds in this process */
    char reason[32]; /* why it is on TCP, such as "no-peer"; "" if neither direction is */
};

/*
 * Returns 0, or -1 with errno set when Shunt is not loaded or `fd` is not a TCP connection.
 * Asking never changes the connection's path.
 */
static inline int shunt_query(int fd, struct shunt_info *info)
{
    socklen_t size = sizeof *info;

    memset(info, 0, sizeof *info);
    return getsockopt(fd, SOL_SHUNT, SHUNT_SO_INFO, info, &size);
}

static inline const char *shunt_path_name(uint32_t path)
{
    static const char *const names[] = {"tcp", "shm", "verbs", "rsocket"};

    return path < sizeof names / sizeof *names ? names[path] : "unknown";
}

#endif
