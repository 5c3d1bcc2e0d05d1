/*
 * A preload that makes a real provider garble the form of write that $FAULT names. It gets in when
 * the provider asks libibverbs for a queue pair. The fault "vendor" makes it pass for a ConnectX.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { PAST_ANY_MTU = 4200, MELLANOX = 0x02c9 };

int ibv_cmd_create_qp(struct ibv_pd *pd, struct ibv_qp *qp, void *attributes, void *command,
                      size_t command_size, void *response, size_t response_size);

int ibv_cmd_query_device_any(struct ibv_context *context, const void *input,
                             struct ibv_device_attr_ex *attributes, size_t size, void *response,
                             size_t *response_size);

static int (*providers_post)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static bool is_fault(const char *name)
{
    const char *fault = getenv("FAULT");

    return fault && strcmp(fault, name) == 0;
}

static void *in_libibverbs(const char *name)
{
    return dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

/* Each reads from one byte further on, so the length is right and no error shows. */
static int post_wrongly(struct ibv_qp *qp, struct ibv_send_wr *request,
                        struct ibv_send_wr **refused)
{
    struct ibv_sge *part = request->sg_list;
    bool is_wrong =
        request->num_sge && ((is_fault("inline") && request->send_flags & IBV_SEND_INLINE) ||
                             (is_fault("parts") && request->num_sge > 1) ||
                             (is_fault("large") && part->length > PAST_ANY_MTU));

    if (is_fault("immediate") && request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        request->imm_data = __builtin_bswap32(request->imm_data);
    if (is_wrong && request->num_sge > 1)
        part[1].addr++;
    else if (is_wrong)
        part->addr++;
    return providers_post(qp, request, refused);
}

int ibv_cmd_create_qp(struct ibv_pd *pd, struct ibv_qp *qp, void *attributes, void *command,
                      size_t command_size, void *response, size_t response_size)
{
    __typeof__(ibv_cmd_create_qp) *real = in_libibverbs("ibv_cmd_create_qp");

    if (pd->context->ops.post_send != post_wrongly) {
        providers_post = pd->context->ops.post_send;
        pd->context->ops.post_send = post_wrongly;
    }
    return real(pd, qp, attributes, command, command_size, response, response_size);
}

int ibv_cmd_query_device_any(struct ibv_context *context, const void *input,
                             struct ibv_device_attr_ex *attributes, size_t size, void *response,
                             size_t *response_size)
{
    __typeof__(ibv_cmd_query_device_any) *real = in_libibverbs("ibv_cmd_query_device_any");
    int error = real(context, input, attributes, size, response, response_size);

    if (is_fault("vendor"))
        attributes->orig_attr.vendor_id = MELLANOX;
    return error;
}
