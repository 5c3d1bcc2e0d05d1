/*
 * The device model has the two halves of a real RDMA stack.
 *
 *   library/  A stand-in for libibverbs, inside the program. It does a provider's work: it
 *             checks each call, fills the send queue and empties the completion queue.
 *   fabric/   One process that plays the kernel, every adapter and the network. It moves bytes
 *             through /proc/PID/mem, so it carries on while a program sleeps or is stopped.
 *
 * Each descriptor that rdma-core would expose is a connection to the fabric, whose socket lies in
 * the folder that the library was loaded from. A command goes down the connection, and its
 * answer comes back in shared memory. That leaves the descriptor readable only for events.
 *
 * The queues are in the same shared memory, the arena. Each has one writer and one reader and no
 * lock between processes, so a program can be stopped or killed at any instruction.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define SOCKET_NAME "socket"
#define VIOLATIONS_NAME "violations"
#define ARENA_SIZE (UINT64_C(1) << 31)

/* A region's two keys differ by this, so that one cannot pass for the other. */
#define REMOTE_KEY_BIT (UINT32_C(1) << 31)

/* A window's key is this bit, its handle, and a byte that each bind changes. */
#define WINDOW_KEY_BIT (UINT32_C(1) << 30)

/* Ways to garble writes that no profile has. */
enum fault { FAULT_NONE, FAULT_INLINE, FAULT_PARTS, FAULT_LARGE, FAULT_IMMEDIATE, FAULT_BIND };

enum {
    QUEUE_PAIRS_MAX = 1 << 16,
    PORTS_MAX = 4,
    GIDS_MAX = 64, /* in a port's table, which programs read from files */
    PARTITIONS_MAX = 4,
    NAME_SIZE = 16,
};

/* At the start of the arena. Everything else in it is named by its offset. */
struct arena {
    _Atomic bool asleep; /* the fabric must be woken to see a doorbell */
    _Atomic bool strict;
    _Atomic enum fault fault;
    _Atomic uint32_t control_us; /* 0: as the profile says */
    _Atomic uint64_t doorbells[QUEUE_PAIRS_MAX / 64];
    _Atomic uint64_t rung_words[QUEUE_PAIRS_MAX / 64 / 64]; /* a bit for each word of doorbells */
};

#define COUNTERS(X)                                                                                \
    X(work_requests)                                                                               \
    X(inline_requests)                                                                             \
    X(doorbells)                                                                                   \
    X(polls)                                                                                       \
    X(completions)                                                                                 \
    X(notifications)                                                                               \
    X(bytes_sent)                                                                                  \
    X(rnr_events) /* writes that found no receive here */                                          \
    X(rnr_waits)  /* its own writes that found none */                                             \
    X(late_writes)                                                                                 \
    X(retransmissions) /* for a lost acknowledgement */                                            \
    X(devices_opened)                                                                              \
    X(windows_made)                                                                                \
    X(registrations)                                                                               \
    X(relaxed_registrations)                                                                       \
    X(queue_pairs_made)                                                                            \
    X(queue_pairs)                                                                                 \
    X(completion_queues)                                                                           \
    X(shared_receive_queues)                                                                       \
    X(resizes)                                                                                     \
    X(pinned_bytes)                                                                                \
    X(peak_pinned_bytes)

/* One for each process. */
struct counters {
#define FIELD(name) _Atomic uint64_t name;
    COUNTERS(FIELD)
#undef FIELD
};

struct send_request {
    uint64_t id;
    uint64_t remote_address;
    uint64_t digest; /* of the bytes, when they were posted */
    uint32_t remote_key;
    uint32_t immediate;
    uint32_t length;
    uint32_t window_key; /* for a bind, whose one part is the range to show */
    enum ibv_wr_opcode opcode;
    unsigned flags;
    int part_count;
    struct ibv_sge parts[]; /* or the bytes themselves, if inline */
};

struct receive_request {
    uint64_t id;
    struct ibv_sge part;
};

/* A queue pair's own, or a shared one. */
struct receive_ring {
    uint32_t size;
    _Atomic uint64_t posted, taken;
    struct receive_request entries[];
};

struct queue_pair_shape {
    uint32_t sends, receives, send_size;
};

struct work_queues {
    struct queue_pair_shape shape;
    _Atomic enum ibv_qp_state state;
    _Atomic uint64_t sends_posted;
    char sends[]; /* its own receive ring follows */
};

struct completion {
    struct ibv_wc wc;
    uint64_t queue_pair; /* its address in the program; 0 once it is destroyed */
    uint64_t retired;    /* the count of that queue's requests that are now over */
    bool is_receive;
};

struct completion_ring {
    _Atomic uint64_t produced, consumed;
    _Atomic bool armed;
    struct completion entries[];
};

struct port_description {
    uint32_t gigabits;
    enum ibv_mtu mtu;
    uint16_t lid; /* 0 on Ethernet */
    bool up;
};

struct device_description {
    uint32_t number;
    char name[NAME_SIZE], profile[NAME_SIZE];
    uint32_t port_count;
    struct port_description ports[PORTS_MAX];
};

/* With this control message a session hands the fabric the far end of a new one. */
struct passed_descriptor {
    struct {
        size_t size;
        int level, type;
    } header;
    int fd;
};

enum operation {
    DO_HELLO,
    DO_NEXT_DEVICE,
    DO_OPEN_DEVICE,
    DO_GET_ASYNC_EVENT,
    DO_QUERY_DEVICE,
    DO_CREATE_PD,
    DO_CREATE_REGION,
    DO_CREATE_WINDOW,
    DO_CREATE_CQ,
    DO_RESIZE_CQ,
    DO_CREATE_SRQ,
    DO_ARM_SRQ,
    DO_CREATE_QP,
    DO_MODIFY_QP,
    DO_QUERY_QP,
    DO_DESTROY,
};

/* The answer is the same structure, filled in. A message of one byte only wakes the fabric. */
struct command {
    enum operation operation;
    int error;
    uint32_t handle;
    char thread[NAME_SIZE]; /* the caller's name, if this counts as a control call */
    uint64_t pinned, pin_limit;
    uint64_t cookie; /* the object's address in the program */
    uint64_t memory;
    union {
        struct {
            uint64_t identity, counters;
            int segment;
            pid_t fabric;
        } hello;
        struct device_description device;
        struct {
            uint32_t pd, access;
            uint64_t address, length, iova;
        } region;
        struct {
            uint32_t size, channel;
        } cq;
        struct {
            uint32_t pd, size;
        } srq;
        struct {
            uint32_t pd, send_cq, receive_cq, srq, doorbell;
            struct queue_pair_shape shape;
        } qp;
        struct {
            struct ibv_qp_attr attributes;
            int mask;
        } modify;
        struct ibv_async_event async_event;
    };
};

struct mailbox {
    _Atomic uint32_t answered; /* a futex */
    struct command answer;
};

static inline struct send_request *send_at(struct work_queues *queues, uint64_t position)
{
    return (struct send_request *)(queues->sends +
                                   position % queues->shape.sends * queues->shape.send_size);
}

static inline struct receive_ring *own_receives(struct work_queues *queues)
{
    return (struct receive_ring *)(queues->sends +
                                   (size_t)queues->shape.sends * queues->shape.send_size);
}

static inline uint64_t round_up_to_power_of_two(uint64_t value)
{
    return value < 2 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

/* Fletcher's sums, which cost less than the copy that they guard. */
static inline uint64_t digest_add(uint64_t sum, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t sum_of_sums = 0;
    uint64_t word = 0;

    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum += word;
        sum_of_sums += sum;
    }
    while (size--)
        sum = sum * 257 + *bytes++;
    return sum * UINT64_C(0x9e3779b97f4a7c15) + sum_of_sums;
}
