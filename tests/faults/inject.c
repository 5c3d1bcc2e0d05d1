/*
 * Makes one call fail. FAULT=NAME:N picks the Nth call of that name, in each process, and NAME:N+
 * all later ones too. Every call is counted, and the counts go to standard error at exit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"
#include "transport/rdma/rdma_core.h"

/* X(name, type, what it returns on failure, parameters, arguments) */
#define SHUNT_CALLS(X)                                                                             \
    X(heap_alloc, void *, NULL, (size_t size), (size))                                             \
    X(heap_grow, void *, NULL, (void *old, size_t from, size_t to), (old, from, to))               \
    X(sys_map, void *, NULL, (size_t size, int flags, int fd, uint64_t at), (size, flags, fd, at)) \
    X(own_take, int, drop(fd), (struct own_fd * own, long fd), (own, fd))                          \
    X(own_duplicate, int, -EMFILE, (struct own_fd * own, int fd), (own, fd))                       \
    X(own_adopt_foreign, int, -EMFILE, (struct own_fd * own, int *copy), (own, copy))              \
    X(thread_start, bool, false, (void *(*run)(void *), void *argument), (run, argument))

#define LIBRARY_CALLS(X)                                                                           \
    X(ibv_get_device_list, struct ibv_device **, NULL, (int *count), (count))                      \
    X(ibv_query_device, int, ENOMEM, (struct ibv_context * a, struct ibv_device_attr * b), (a, b)) \
    X(ibv_alloc_pd, struct ibv_pd *, NULL, (struct ibv_context * a), (a))                          \
    X(ibv_reg_mr_iova2, struct ibv_mr *, NULL,                                                     \
      (struct ibv_pd * a, void *b, size_t c, uint64_t d, unsigned e), (a, b, c, d, e))             \
    X(ibv_create_comp_channel, struct ibv_comp_channel *, NULL, (struct ibv_context * a), (a))     \
    X(ibv_create_cq, struct ibv_cq *, NULL,                                                        \
      (struct ibv_context * a, int b, void *c, struct ibv_comp_channel *d, int e),                 \
      (intercept_data_path(a), b, c, d, e))                                                        \
    X(ibv_create_srq, struct ibv_srq *, NULL, (struct ibv_pd * a, struct ibv_srq_init_attr * b),   \
      (a, b))                                                                                      \
    X(ibv_get_cq_event, int, -1, (struct ibv_comp_channel * a, struct ibv_cq * *b, void **c),      \
      (a, b, c))                                                                                   \
    X(ibv_open_device, struct ibv_context *, NULL, (struct ibv_device * a), (a))                   \
    X(ibv_query_port, int, ENOMEM,                                                                 \
      (struct ibv_context * a, uint8_t b, struct _compat_ibv_port_attr * c), (a, b, c))            \
    X(ibv_create_qp, struct ibv_qp *, NULL, (struct ibv_pd * a, struct ibv_qp_init_attr * b),      \
      (a, b))                                                                                      \
    X(ibv_modify_qp, int, ENOMEM, (struct ibv_qp * a, struct ibv_qp_attr * b, int c), (a, b, c))

#define PROVIDER_CALLS(X)                                                                          \
    X(post_send, int, ENOMEM,                                                                      \
      (struct ibv_qp * a, struct ibv_send_wr * b, struct ibv_send_wr * *c), (a, b, c))             \
    X(post_recv, int, ENOMEM,                                                                      \
      (struct ibv_qp * a, struct ibv_recv_wr * b, struct ibv_recv_wr * *c), (a, b, c))             \
    X(post_srq_recv, int, ENOMEM,                                                                  \
      (struct ibv_srq * a, struct ibv_recv_wr * b, struct ibv_recv_wr * *c), (a, b, c))            \
    X(poll_cq, int, -1, (struct ibv_cq * a, int b, struct ibv_wc *c), (a, b, c))                   \
    X(req_notify_cq, int, ENOMEM, (struct ibv_cq * a, int b), (a, b))

#define ALL_CALLS(X) SHUNT_CALLS(X) LIBRARY_CALLS(X) PROVIDER_CALLS(X)

#define COUNTER(name, ...) _Atomic unsigned long name;
static PER_PROCESS struct {
    ALL_CALLS(COUNTER)
} calls;

static char chosen[64];
static unsigned long chosen_number;
static bool persists;

__attribute__((constructor)) static void choose(void)
{
    const char *fault = getenv("FAULT");
    const char *colon = fault ? strchr(fault, ':') : NULL;

    if (colon) {
        snprintf(chosen, sizeof chosen, "%.*s", (int)(colon - fault), fault);
        chosen_number = strtoul(colon + 1, NULL, 10);
        persists = strchr(colon, '+');
    }
}

static void print_line(const char *what, const char *name, unsigned long count)
{
    char line[128];

    sys(SYS_write, 2, line, snprintf(line, sizeof line, "%s %s %lu\n", what, name, count));
}

__attribute__((destructor)) static void print_counts(void)
{
#define PRINT(name, ...) print_line("called", #name, calls.name);
    ALL_CALLS(PRINT)
}

static bool fails(const char *name, unsigned long number)
{
    if ((persists ? number < chosen_number : number != chosen_number) || strcmp(name, chosen) != 0)
        return false;
    if (number == chosen_number)
        print_line("failed", name, number);
    errno = ENOMEM;
    return true;
}

static int drop(long fd)
{
    sys(SYS_close, fd);
    return -EMFILE;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists of parameters. */
#define WRAP(name, type, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(#name, ++calls.name) ? (failure) : __real_##name arguments;                   \
    }

#define INTERCEPT(name, type, failure, parameters, arguments)                                      \
    static type(*real_##name) parameters;                                                          \
    static type faulty_##name parameters                                                           \
    {                                                                                              \
        return fails(#name, ++calls.name) ? (failure) : real_##name arguments;                     \
    }

#define SWAP(name, ...)                                                                            \
    if (table->name && table->name != faulty_##name) {                                             \
        real_##name = table->name;                                                                 \
        table->name = faulty_##name;                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SHUNT_CALLS(WRAP)
PROVIDER_CALLS(INTERCEPT)

static struct ibv_context *intercept_data_path(struct ibv_context *context)
{
    struct ibv_context_ops *table = &context->ops;

    PROVIDER_CALLS(SWAP)
    return context;
}

LIBRARY_CALLS(INTERCEPT)

bool __real_library_open(const char *soname, const struct library_symbol *symbols, size_t count);
bool __wrap_library_open(const char *soname, const struct library_symbol *symbols, size_t count);

bool __wrap_library_open(const char *soname, const struct library_symbol *symbols, size_t count)
{
    struct rdma_core *table = &rdma;
    bool opened = __real_library_open(soname, symbols, count);

    LIBRARY_CALLS(SWAP)
    return opened;
}
