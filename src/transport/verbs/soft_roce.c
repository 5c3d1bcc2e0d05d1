#include "transport/verbs/soft_roce.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>

#include "runtime/imports.h"
#include "runtime/own_fd.h"
#include "runtime/real.h"

enum { ATTRIBUTES = 3 };

/* The program may use the same provider for devices of its own. */
static void *map_queue(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *memory = mmap(place, size, protection, flags, fd, offset);
    if (memory != MAP_FAILED && descriptor_is(fd, DESCRIPTOR_OWN))
        sys(SYS_madvise, memory, size, MADV_DONTFORK);
    return memory;
}

void soft_roce_hide_queues_from_children(const struct ibv_context *context)
{
    imports_redirect(context->ops.post_send, &(struct import){"mmap", map_queue}, 1);
}

static struct ib_uverbs_attr attribute(uint16_t id, size_t size, uint64_t data)
{
    return (struct ib_uverbs_attr){
        .attr_id = id, .len = (uint16_t)size, .flags = UVERBS_ATTR_F_MANDATORY, .data = data};
}

bool soft_roce_finish_post(struct ibv_qp *qp, int error, const struct ibv_send_wr *refused)
{
    struct ib_uverbs_post_send_resp response;
    struct ib_uverbs_post_send command = {.response = (uintptr_t)&response,
                                          .qp_handle = qp->handle,
                                          .wqe_size = sizeof(struct ibv_send_wr)};
    union {
        struct ib_uverbs_ioctl_hdr header;
        char space[sizeof(struct ib_uverbs_ioctl_hdr) + ATTRIBUTES * sizeof(struct ib_uverbs_attr)];
    } request = {{.length = sizeof request,
                  .object_id = UVERBS_OBJECT_DEVICE,
                  .method_id = UVERBS_METHOD_INVOKE_WRITE,
                  .num_attrs = ATTRIBUTES,
                  .driver_id = RDMA_DRIVER_RXE}};
    struct ib_uverbs_attr *attributes = request.header.attrs;

    attributes[0] = attribute(UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), IB_USER_VERBS_CMD_POST_SEND);
    attributes[1] = attribute(UVERBS_ATTR_CORE_IN, sizeof command, (uintptr_t)&command);
    attributes[2] = attribute(UVERBS_ATTR_CORE_OUT, sizeof response, (uintptr_t)&response);
    return error == EACCES && !refused &&
           sys(SYS_ioctl, qp->context->cmd_fd, RDMA_VERBS_IOCTL, &request) == 0;
}
