/*
 * The layout of a process's counters, shared by the library that writes them and the command that
 * reads them: one header, then `slots` connection records from `header_size` on, in host byte
 * order. Within a version, fields are only appended, so readers step by the sizes in the header.
 *
 * Counters live in a memfd named COUNTERS_MEMFD_NAME, or, with SHUNT_STATS_DIR, in a file there
 * named "shunt-PID-STARTED.counters", of mode 0600, or 0640 in a set-group-ID directory. They
 * appear with the first TCP connection. The process holds a record lock on such a file, which shows
 * in any namespace that it still runs.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "util/address.h"

#define COUNTERS_MAGIC "SHUNTCNT"
#define COUNTERS_MEMFD_NAME "shunt-counters"
#define COUNTERS_FILE_SUFFIX ".counters"

enum {
    COUNTERS_VERSION = 1,
    COUNTERS_HEADER_SIZE = 4096,
    COUNTERS_PATHS = 4,      /* indexed by enum shunt_path */
    COUNTERS_REASONS = 96,   /* indexed by enum reason */
    COUNTERS_SIZES = 6,      /* see record.h */
    COUNTERS_NAME_SIZE = 64, /* a name is any bytes but NUL, and NUL-terminated */
};

enum {
    COUNTERS_LOCKED = 1,   /* its process takes the lock; those of release 0.1 do not */
    COUNTERS_ENDED = 2,    /* by exit or exec, so the figures are final */
    COUNTERS_ESTIMATE = 4, /* the process only watches, and measures its sockets and the network */
    COUNTERS_DESCENDANT = 8, /* of the shunt command that gathers its counters */
};

enum { RECENT_STEPS = 30, RECENT_STEP_SECONDS = 2 };

enum { RECORD_ACCEPTED = 1, RECORD_PAIR = 2 };

#define NO_SLOT UINT32_MAX

/* The first five are levels; the rest only grow. */
#define PROCESS_COUNTERS(X)                                                                        \
    X(pool_bytes, "Buffer memory held in slabs")                                                   \
    X(pinned_bytes, "Buffer memory that is registered with an RDMA device")                        \
    X(peers, "Processes with a control channel to this one")                                       \
    X(links, "Links to them; on RDMA, each is a queue pair")                                       \
    X(descriptors, "Descriptors that Shunt holds")                                                 \
    X(upgrades, "Connections that moved to a fast path")                                           \
    X(hand_backs, "Connections that moved back to TCP")                                            \
    X(resets, "Connections that Shunt had to reset")                                               \
    X(replayed_bytes, "Bytes that hand-backs wrote again on TCP")                                  \
    X(links_made, "Links made")                                                                    \
    X(registrations, "Memory regions registered")                                                  \
    X(work_requests, "RDMA send work requests posted")                                             \
    X(doorbells, "Calls that posted them, and wake-ups sent to peers on shared memory")            \
    X(completions, "RDMA completions handled")                                                     \
    X(sleeps, "Waits that slept in the kernel")                                                    \
    X(rejected, "Hellos, control channels and RDMA connects refused as unauthenticated")           \
    X(searches, "Connections that searched for their other end")                                   \
    FAULT_COUNTERS(X)

#define FAULT_COUNTERS(X)                                                                          \
    X(link_failures, "RDMA links that failed after they had worked")                               \
    X(failovers, "Connections that such a failure returned to TCP")                                \
    X(failed_probes, "RDMA links that could not be made, or garbled their test bytes")             \
    X(stalls, "Times that an RDMA link's writes went unacknowledged for a second")

#define X(name, meaning) FAULT_##name,
enum fault { FAULT_COUNTERS(X) FAULTS };
#undef X

struct byte_counts {
    uint64_t sent[COUNTERS_PATHS];
    uint64_t received[COUNTERS_PATHS];
};

struct size_count {
    uint64_t connections;
    uint64_t bytes;
};

/* In nanoseconds. */
struct cpu_counts {
    uint64_t in_all;
    uint64_t in_sockets;
    uint64_t metering; /* the part of `in_all` that it took to measure `in_sockets` */
};

/* In nanoseconds since 1970. Both are 0 in the counters of releases before 0.3. */
struct lifetime {
    uint64_t began;
    uint64_t noted; /* when `cpu` was last brought up to date */
};

struct network_counts {
    /* Of the host's busiest interface and direction, whoever the traffic is for. */
    uint64_t link_megabits; /* 0: unknown */
    uint64_t peak_megabits;
    uint64_t kibibytes;
    uint64_t kibibyte_megabits; /* each KiB times the rate at which it went */

    /* Of the process's connections to other hosts, from TCP_INFO. */
    uint64_t segments;
    uint64_t retransmissions;
    uint64_t sending_ms;
    uint64_t limited_ms; /* the part of that in which neither end's buffer was the limit */
};

/* An open connection; or with RECORD_PAIR, a sum of closed ones that the header counts too. */
struct connection_record {
    struct byte_counts bytes;
    union {
        uint64_t window;      /* bytes of buffer held */
        uint64_t connections; /* in a pair */
    };
    int32_t fd;         /* one of the program's descriptors for it */
    uint32_t reason;    /* enum reason; stays REASON_NONE when an accelerated connection ends */
    struct tuple tuple; /* `local` is zero until it qualifies: look `fd` up in /proc instead */
    uint8_t open;       /* 0: a free slot, or a pair */
    uint8_t send_path;
    uint8_t receive_path;
    uint8_t flags;
    uint32_t slot; /* its own place in the file, or NO_SLOT */
    uint8_t reserved[4];
};

/*
 * A connection that closes moves from its record to the header and to a pair. That takes many
 * stores, and its process can end after any of them. So all that they change is saved here first.
 */
struct closing {
    uint64_t steps; /* odd during a move, when readers take the values below instead */
    struct connection_record record;
    struct connection_record pair; /* NO_SLOT unless the record is added to an existing one */
    struct byte_counts closed_bytes;
    uint64_t closed_by_reason; /* these three hold the element that the record counts in */
    uint64_t closed_tcp_bytes;
    struct size_count closed_by_size;
};

struct counters_header {
    char magic[8];
    uint32_t version;
    uint32_t header_size;
    uint32_t record_size;
    uint32_t slots;
    uint32_t pid;
    uint32_t uid;
    uint64_t started; /* nanoseconds since 1970, when the counters were made */
    char program[COUNTERS_NAME_SIZE];

    /* Connections that have been closed. Add the open records for a process's totals. */
    struct byte_counts closed_bytes;
    uint64_t closed_by_reason[COUNTERS_REASONS]; /* REASON_NONE: accelerated until they ended */

#define X(name, meaning) uint64_t name;
    PROCESS_COUNTERS(X)
#undef X
    uint64_t unused[27]; /* each further process counter takes the place of one */

    uint64_t flags;
    char host[COUNTERS_NAME_SIZE];
    char role[COUNTERS_NAME_SIZE]; /* SHUNT_ROLE, or a JVM's main class */
    char application[COUNTERS_NAME_SIZE];
    uint64_t closed_tcp_bytes[COUNTERS_REASONS];
    struct size_count closed_by_size[COUNTERS_SIZES];
    struct byte_counts replayed; /* counted on these paths at first, and then on TCP instead */
    struct cpu_counts cpu;
    struct closing closing;

    char release[16];
    struct lifetime lifetime;
    struct network_counts network;
    /* A connection counts under its last reason. These move bytes back to the one that they had. */
    int64_t tcp_bytes_corrections[COUNTERS_REASONS];
    /* Only in a daemon's report: the CPU time of each step before `noted`, the latest first. */
    uint64_t recent_cpu_ms[RECENT_STEPS];
};

/* The counters of FAULT_COUNTERS, by enum fault. */
#define FAULTS_OF(header)                                                                          \
    ((uint64_t *)((char *)(header) + offsetof(struct counters_header, link_failures)))

_Static_assert(offsetof(struct counters_header, flags) == 1320, "released fields do not move");
_Static_assert(sizeof(struct counters_header) <= COUNTERS_HEADER_SIZE, "the header is one page");
_Static_assert(sizeof(struct connection_record) == 128, "records do not share cache lines");
