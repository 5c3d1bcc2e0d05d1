/* libibverbs, opened at first need. */
#pragma once

#include <infiniband/verbs.h>

#include "runtime/library.h"
#include "stats/reason.h"

#define VERBS_FUNCTIONS(X)                                                                         \
    X(ibv_get_device_list)                                                                         \
    X(ibv_free_device_list)                                                                        \
    X(ibv_fork_init)                                                                               \
    X(ibv_open_device)                                                                             \
    X(ibv_close_device)                                                                            \
    X(ibv_query_port)                                                                              \
    X(ibv_get_async_event)                                                                         \
    X(ibv_ack_async_event)                                                                         \
    X(ibv_event_type_str)                                                                          \
    X(ibv_query_device)                                                                            \
    X(ibv_alloc_pd)                                                                                \
    X(ibv_dealloc_pd)                                                                              \
    X(ibv_reg_mr_iova2)                                                                            \
    X(ibv_dereg_mr)                                                                                \
    X(ibv_create_comp_channel)                                                                     \
    X(ibv_destroy_comp_channel)                                                                    \
    X(ibv_create_cq)                                                                               \
    X(ibv_resize_cq)                                                                               \
    X(ibv_create_srq)                                                                              \
    X(ibv_modify_srq)                                                                              \
    X(ibv_destroy_srq)                                                                             \
    X(ibv_create_qp)                                                                               \
    X(ibv_destroy_qp)                                                                              \
    X(ibv_modify_qp)                                                                               \
    X(ibv_destroy_cq)                                                                              \
    X(ibv_get_cq_event)                                                                            \
    X(ibv_ack_cq_events)                                                                           \
    X(ibv_wc_status_str)

struct rdma_core {
    VERBS_FUNCTIONS(LIBRARY_FUNCTION)
};

extern struct rdma_core rdma;

/* On the worker thread. */
enum reason rdma_core_open(void);

/* The reason for a failed call that makes something, from errno. */
enum reason rdma_core_failure(const char *call);
