/*
 * The suite's own TCP client and server. Both take the same options, and use plain socket calls.
 * The client asks the server for its figures over UDP, which neither Shunt nor TCP's counters see.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "measure.h"
#include "stats/counters_format.h"

enum wait_mode {
    WAIT_BLOCK,
    WAIT_SPIN,
    WAIT_EPOLL,    /* one set for all of a thread's connections, and one thread in the server */
    WAIT_SELECTOR, /* as in Hadoop: a socket is added to its thread's set for each wait */
};

struct options {
    struct sockaddr_in address;
    enum wait_mode wait;
    bool stream;         /* the server discards what it reads, instead of echoing it */
    bool packets;        /* the stream is a block of HDFS's */
    bool vectors;        /* messages are sent in two parts, by writev */
    bool forks;          /* the server does, for each connection of a series */
    bool series;         /* the server answers each request with `size` bytes, and then closes */
    bool from_file;      /* by sendfile */
    bool new_process;    /* for each connection of a series */
    bool await_upgrade;  /* warm up until every connection has left TCP */
    bool count_syscalls; /* slows every system call on the host */
    size_t size;
    unsigned connections; /* of each thread */
    unsigned threads;
    unsigned rate; /* requests a second; 0: as many as possible */
    unsigned count;
    unsigned requests; /* on each connection of a series */
    double seconds;
    double settle; /* seconds to leave Shunt for releasing what it no longer needs */
    char **words;  /* the command line */
};

extern struct options options;

/* A stream is zeros, then this byte, which the server sends back once it has read that far. */
enum { STREAM_END = 1, STREAM_READ = 128 * 1024 };

/* sockets.c. Failure ends the program. */
int open_socket(int type);
int connect_to_server(void);
void prepare_connection(int fd);
int open_epoll(void);
void watch(int epoll, int fd);
void await_events(int fd, short events);
void send_all(int fd, const char *from, size_t size);
size_t receive_some(int fd, char *to, size_t size); /* 0 at the end of the stream */
bool receive_all(int fd, char *to, size_t size);    /* false at the end of the stream */
void receive_reply(int fd, char *to);
void exchange(int fd, char *buffer);
bool is_accelerated(int fd);
void exchange_until_accelerated(int fd, char *buffer);
uint64_t kernel_bytes(int fd); /* carried by TCP in both directions */

/* snapshot.c: what a process has used so far. */
#define SNAPSHOT_FIELDS(X)                                                                         \
    X(cpu_ns, "")                                                                                  \
    X(switches, "")                                                                                \
    X(syscalls, "")                                                                                \
    X(resident_bytes, "")                                                                          \
    X(open_descriptors, "")                                                                        \
    PROCESS_COUNTERS(X)

struct snapshot {
#define X(name, meaning) uint64_t name;
    SNAPSHOT_FIELDS(X)
#undef X
};

struct both_ends {
    struct snapshot client;
    struct snapshot server;
};

void start_counting_syscalls(void);
void answer_snapshot_requests(int control); /* until the client dismisses the server */
void dismiss_server(void);

/* The cost of looking falls outside the interval between an opening and a closing snapshot. */
struct both_ends opening_snapshot(void);
struct both_ends closing_snapshot(void);

uint64_t cpu_between(const struct both_ends *before, const struct both_ends *after);
void report_snapshot(const char *moment, const struct both_ends *ends);

/* server.c */
void run_server(void);

/* steady.c: connections that last. */
void run_steady(void);
void run_idle(void);
void run_lockstep(void);

/* packets.c: a header, a wait for room, and `size` bytes of a file. */
enum { PACKET_HEADER = 545 };
void prepare_packets(void);
void send_packet(int fd, uint64_t number, bool is_last);
bool serve_packet(int fd, char *buffer); /* false at the end of the stream */

/* fleeting.c: connections that come and go. */
void run_requests(void);
void run_connects(void);
void run_further(void);
void run_churn(void);

/* series.c: connections that each fetch something. */
int make_file(size_t size);
void prepare_fetches(void);
void serve_fetch(int fd);
void run_fetch(void);
void run_series(void);

#define UPGRADE_PATIENCE_NS (90 * NS_PER_SECOND)
