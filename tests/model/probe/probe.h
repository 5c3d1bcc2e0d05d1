/*
 * A program that uses verbs directly, on the model or on a real device, and prints what it sees.
 * Both ends of a connection are in this one process, unless a case forks.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { BUFFER_SIZE = 8192, DEPTH = 16, INLINE_SIZE = 32, PATIENCE_MS = 20000, QUIET_MS = 100 };

/* A case may give an end its `pd`, `cq` or `srq` beforehand, to share them. */
struct end {
    const char *name;
    struct ibv_pd *pd;
    struct ibv_comp_channel *notifier;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_qp_cap granted;
    struct ibv_mr *region;
    char *buffer;
};

/* The active end's buffer holds the alphabet, over and over. Any other's holds dots. */
extern struct end active, passive;

/* The device that has the address on the command line. */
extern struct ibv_context *device;

/* What each end asks for. A case may change these before it connects. */
extern struct ibv_qp_cap wanted;
extern int wanted_entries;
extern struct ibv_qp_attr terms;

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void offer_##name(void)                                    \
    {                                                                                              \
        offer(#name, name);                                                                        \
    }                                                                                              \
    static void name(void)

#define MUST(condition) ((condition) ? (void)0 : give_up(#condition))

void offer(const char *name, void (*run)(void));
_Noreturn void give_up(const char *what);
void show_error(const char *what, int error);
bool is_readable(int fd, int milliseconds);

/* Waits for a child, and says how it ended unless all went well. */
void show_fate(void);

/* Each case starts with this done. It sets `device`, and the port and path in `terms`. */
void open_device(void);

/* The line in one of the files about that port's GID table. */
const char *gid_file(const char *folder, int index);

/* The steps of connecting, in order. `connect_ends` takes them all, for both ends. */
void equip(struct end *end); /* leaves it in RESET */
int mask_for(enum ibv_qp_state state);
int move(struct end *end, enum ibv_qp_state state, uint32_t peer);
void advance(struct end *end, enum ibv_qp_state state, uint32_t peer); /* by each step up to it */
void join(struct end *one, struct end *other);
void connect_ends(void);

/* In a protection domain of its own. Sets `size` to what is granted. */
struct ibv_srq *make_shared_queue(uint32_t *size);

/* These are from the start of the active end's buffer to the start of the passive end's. */
struct ibv_sge part_of(const struct end *end, size_t offset, uint32_t length);
struct ibv_send_wr write_of(struct ibv_sge *parts, int count);

int post(struct ibv_send_wr request);
int post_from(struct end *end, struct ibv_send_wr request);
int post_receive(struct end *end, uint64_t id, uint32_t room); /* to its shared queue, if any */
struct ibv_wc await_any(struct ibv_cq *cq);
struct ibv_wc await_completion(struct end *end);
void show_completion(struct end *end);
void show_silence(struct end *end);
void show_bytes(int count);
