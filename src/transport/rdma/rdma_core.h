/* libibverbs and librdmacm, opened at first need. */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "base/library.h"
#include "base/reason.h"

#undef ibv_reg_mr /* the macro's inline function calls the library directly */

#define VERBS_FUNCTIONS(X)                                                                         \
    X(ibv_get_device_list)                                                                         \
    X(ibv_free_device_list)                                                                        \
    X(ibv_fork_init)                                                                               \
    X(ibv_query_device)                                                                            \
    X(ibv_alloc_pd)                                                                                \
    X(ibv_dealloc_pd)                                                                              \
    X(ibv_reg_mr)                                                                                  \
    X(ibv_dereg_mr)                                                                                \
    X(ibv_create_comp_channel)                                                                     \
    X(ibv_destroy_comp_channel)                                                                    \
    X(ibv_create_cq)                                                                               \
    X(ibv_destroy_cq)                                                                              \
    X(ibv_get_cq_event)                                                                            \
    X(ibv_ack_cq_events)                                                                           \
    X(ibv_wc_status_str)

#define CM_FUNCTIONS(X)                                                                            \
    X(rdma_create_event_channel)                                                                   \
    X(rdma_destroy_event_channel)                                                                  \
    X(rdma_get_cm_event)                                                                           \
    X(rdma_ack_cm_event)                                                                           \
    X(rdma_event_str)                                                                              \
    X(rdma_create_id)                                                                              \
    X(rdma_destroy_id)                                                                             \
    X(rdma_set_option)                                                                             \
    X(rdma_bind_addr)                                                                              \
    X(rdma_listen)                                                                                 \
    X(rdma_resolve_addr)                                                                           \
    X(rdma_resolve_route)                                                                          \
    X(rdma_create_qp)                                                                              \
    X(rdma_destroy_qp)                                                                             \
    X(rdma_connect)                                                                                \
    X(rdma_accept)                                                                                 \
    X(rdma_reject)

struct rdma_core {
    VERBS_FUNCTIONS(LIBRARY_FUNCTION)
    CM_FUNCTIONS(LIBRARY_FUNCTION)
};

extern struct rdma_core rdma;

/* On the service thread. */
enum reason rdma_core_open(void);

/* The reason for a failed call that makes something, from errno. */
enum reason rdma_core_failure(const char *call);
