/* What the fabric knows. It has one thread. */
#pragma once

#include <uthash.h>
#include <utlist.h>

#include "protocol.h"

#define NEVER UINT64_MAX

struct port {
    struct device *device;
    uint8_t number;
    struct ibv_gid_entry gids[GIDS_MAX];
    uint16_t partitions[PARTITIONS_MAX];
    uint32_t packet_max; /* larger ones are lost on the way, unless this is 0 */
    uint32_t network;    /* it reaches only the ports that have the same */
    bool cut;            /* it looks well, but nothing gets through */
    uint64_t free_at;    /* when it will have sent what it was given */
    uint64_t bytes_sent;
};

struct device {
    struct device_description description;
    ino_t host; /* a network namespace */
    bool removed;
    struct port ports[PORTS_MAX];
    struct device *next;
};

struct control_count {
    char thread[NAME_SIZE];
    uint64_t calls;
    struct control_count *next;
};

/* Bits to flip in a request. */
struct garbling {
    uint32_t immediate, key, opcode;
    uint64_t address;
};

/* Kept after its end, for its counters. */
struct process {
    uint64_t identity;
    pid_t pid;
    ino_t host;
    int memory; /* /proc/PID/mem, which stays with the image that it was opened for */
    unsigned sessions;
    struct counters *counters;
    struct control_count *control_counts;
    struct garbling garbling;
    struct block *abandoned; /* of the arena, which it may touch for as long as it lives */
    UT_hash_handle hh;
};

enum kind { KIND_SESSION, KIND_PD, KIND_REGION, KIND_WINDOW, KIND_CQ, KIND_SRQ, KIND_QP };

/* The start of each of the structures below. A handle is never used twice. */
struct object {
    uint32_t handle;
    enum kind kind;
    struct session *session;
    uint64_t cookie; /* its address in the program */
    uint64_t pinned;
    struct block *block;
    struct object *prev, *next; /* in its session, newest first */
    UT_hash_handle hh;
};

/* A descriptor in a program: an open device, its events, or a completion channel. */
struct session {
    struct object object;
    int fd;
    struct process *process;
    struct device *device;
    struct object *objects;
    uint32_t event_file; /* of an open device: the session that is its async_fd */
    struct async_event *async_events;
    bool announced; /* a byte is in the descriptor, or has just been read */
};

struct region {
    struct object object;
    uint32_t pd, access;
    uint64_t address, length, iova;
};

struct window {
    struct object object;
    uint32_t pd;
    uint32_t key, queue_pair; /* 0 until it is bound */
    struct ibv_sge range;
};

struct completion_queue {
    struct object object;
    struct completion_ring *ring;
    uint32_t size, channel;
    bool overrun;
};

struct shared_receive_queue {
    struct object object;
    struct receive_ring *ring;
    uint32_t pd;
    uint32_t limit; /* fewer receives than this raise one event */
};

enum stage { STAGE_FETCH, STAGE_DELIVER };

struct queue_pair {
    struct object object;
    struct work_queues *queues;
    struct receive_ring *receives;
    struct shared_receive_queue *shared; /* or NULL */
    uint32_t pd, receive_pd, doorbell;
    struct completion_queue *send_cq, *receive_cq;

    /* Set on connecting. */
    struct port *port;
    struct ibv_qp_attr attributes;
    struct ibv_gid_entry source; /* as it was then */

    /* The engine's. */
    uint64_t sends_delivered, sends_done;
    enum stage stage; /* of the next to be delivered */
    uint64_t acknowledgement_due;
    uint64_t acknowledged; /* by the one that is then to come; it is lost if that is no more */
    unsigned losses;       /* of acknowledgements, in a row */
    unsigned failures, rnr_failures;
    uint64_t due, random;
    struct queue_pair *prev, *next; /* while it has work */
};

extern struct fabric {
    struct arena *arena;
    int segment, violations;
    struct device *devices;
    struct process *processes;
    struct object *objects;
    uint64_t seed, late_percent, late_us, lost_percent;
} fabric;

/* main.c */
_Noreturn void die(const char *what);
void *allocate(size_t size);

/* arena.c */
struct block {
    uint64_t offset;
    unsigned order;
    struct block *next;
};

void arena_create(void);
struct block *arena_take(size_t size);
void arena_give(struct block *block);

static inline void *block_memory(const struct block *block)
{
    return (char *)fabric.arena + block->offset;
}

/* objects.c */
void *object_create(struct session *session, enum kind kind, size_t size);
void *object_find(uint32_t handle, enum kind kind);
void object_destroy(struct object *object, bool abandoned);

/* If the model is strict, this records the violation and aborts the program. */
void blame(const struct object *object, const char *what);

/* session.c */
struct session *session_create(int fd);
int session_serve(struct session *session); /* returns a new session's descriptor, or -1 */

/* verbs.c. Returns 0 or an errno. */
int verbs_command(struct session *session, struct command *command);

/* events.c */
void event_raise(const struct object *object, enum ibv_event_type type);
void event_broadcast(const struct device *device, uint8_t port, enum ibv_event_type type);
void events_withdraw(const struct object *object);
int event_take(struct session *file, struct ibv_async_event *event);

/* path.c */
int path_modify(struct queue_pair *pair, const struct ibv_qp_attr *attributes, int mask);

/* The queue pair that would take this one's packets now and could answer them, or NULL. */
struct queue_pair *path_peer(const struct queue_pair *from);

static inline struct port_description *port_description(const struct port *port)
{
    return &port->device->description.ports[port->number - 1];
}

static inline struct counters *counters_of(const struct object *object)
{
    return object->session->process->counters;
}

static inline bool port_carries(const struct port *port)
{
    return !port->cut && !port->device->removed && port_description(port)->up;
}

/* engine.c */
void engine_add(struct queue_pair *pair);
void engine_remove(struct queue_pair *pair);
void engine_fail(struct queue_pair *pair);
bool engine_is_rung(void);

/* Does what is due, and returns the nanoseconds until more is, or NEVER. */
uint64_t engine_run(void);

/* transfer.c */
enum ibv_wc_status transfer(struct queue_pair *from, const struct send_request *request);
void transfer_last_part(struct queue_pair *from, const struct send_request *request);
bool transfer_can_repeat(const struct queue_pair *from, const struct send_request *request);
void complete(struct queue_pair *pair, bool is_receive, struct ibv_wc wc);

/* console.c */
void console_command(char *line);
