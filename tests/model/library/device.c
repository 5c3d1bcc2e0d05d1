/* Listing, opening and describing devices. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "library/objects.h"

#undef ibv_query_port

enum {
    DEVICES_MAX = 32,
    COMPLETION_VECTORS = 4,
    WIDTH_1X = 1,
    WIDTH_4X = 2,
    LINK_UP = 5,
    DISABLED = 3
};

int ibv_fork_init(void)
{
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

static void describe(struct device *device, const struct device_description *description)
{
    device->description = *description;
    device->public.node_type = IBV_NODE_CA;
    device->public.transport_type = IBV_TRANSPORT_IB;
    snprintf(device->public.name, sizeof device->public.name, "%s", description->name);
    snprintf(device->public.dev_name, sizeof device->public.dev_name, "modelled%u",
             description->number);
    snprintf(device->public.ibdev_path, sizeof device->public.ibdev_path, "%s/devices/%u",
             model_folder(), description->number);
}

struct ibv_device **ibv_get_device_list(int *count)
{
    struct list {
        struct ibv_device *pointers[DEVICES_MAX + 1];
        struct device devices[DEVICES_MAX];
    } *list = calloc(1, sizeof *list);
    struct command command = {.operation = DO_NEXT_DEVICE};
    struct session session;
    int found = 0;
    int fd = -1;
    int error = list ? session_open(&session, &fd, NULL) : ENOMEM;

    if (error) {
        free(list);
        return null_with(error);
    }
    for (; found < DEVICES_MAX && session_call(&session, &command) == 0; found++) {
        describe(&list->devices[found], &command.device);
        list->pointers[found] = &list->devices[found].public;
    }
    close(fd);
    if (count)
        *count = found;
    return list->pointers;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

static int open_descriptors(struct context *context)
{
    int error = session_open(&context->session, &context->public.cmd_fd, NULL);

    if (error)
        return error;
    error = session_open(&context->event_file, &context->public.async_fd, &context->session);
    if (!error) {
        error = session_call(&context->session,
                             &(struct command){.operation = DO_OPEN_DEVICE,
                                               .handle = context->event_file.handle,
                                               .device = context->device.description});
        if (error)
            close(context->public.async_fd);
    }
    if (error)
        close(context->public.cmd_fd);
    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = calloc(1, sizeof *context);

    if (!context)
        return NULL;
    context->device = *(struct device *)device;
    context->profile = profile_named(context->device.description.profile);
    pthread_mutex_init(&context->events_lock, NULL);
    context->public.device = &context->device.public;
    context->public.num_comp_vectors = COMPLETION_VECTORS;
    context->public.ops = (struct ibv_context_ops){.post_send = post_send,
                                                   .post_recv = post_recv,
                                                   .post_srq_recv = post_srq_recv,
                                                   .poll_cq = poll_cq,
                                                   .req_notify_cq = req_notify_cq};

    if (context->profile && context->profile->has_windows) {
        context->public.ops.alloc_mw = alloc_mw;
        context->public.ops.dealloc_mw = dealloc_mw;
    }

    int error = context->profile ? open_descriptors(context) : ENODEV;
    if (!error)
        return &context->public;
    free(context);
    return null_with(error);
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->cmd_fd);
    close(context->async_fd);
    free(context);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    const struct profile *profile = profile_of(context);
    struct command command = {.operation = DO_QUERY_DEVICE};

    if (context_control(context, &command))
        return command.error;
    *attributes = (struct ibv_device_attr){
        .fw_ver = "model",
        .vendor_id = profile->vendor,
        .device_cap_flags = profile->has_windows ? IBV_DEVICE_MEM_WINDOW_TYPE_2B : 0,
        .max_mr_size = UINT64_C(1) << 40,
        .max_qp = QUEUE_PAIRS_MAX,
        .max_cq = QUEUE_PAIRS_MAX,
        .max_mr = 1 << 20,
        .max_pd = 1 << 16,
        .max_qp_wr = profile->max_qp_wr,
        .max_sge = profile->max_sge,
        .max_cqe = profile->max_cqe,
        .max_qp_rd_atom = 16,
        .max_qp_init_rd_atom = 16,
        .max_srq = profile->size_shared_queue ? QUEUE_PAIRS_MAX : 0,
        .max_srq_wr = profile->size_shared_queue ? profile->max_qp_wr - 1 : 0,
        .max_srq_sge = profile->size_shared_queue ? profile->max_sge : 0,
        .max_pkeys = PARTITIONS_MAX,
        .phys_port_cnt = command.device.port_count,
    };
    return 0;
}

/* A speed is reported as a number of lanes and a code for the speed of each. */
static void set_speed(struct ibv_port_attr *attributes, uint32_t gigabits)
{
    uint32_t lane = gigabits < 40 ? gigabits : gigabits / 4;

    attributes->active_width = gigabits < 40 ? WIDTH_1X : WIDTH_4X;
    attributes->active_speed = lane >= 100  ? 128
                               : lane >= 50 ? 64
                               : lane >= 25 ? 32
                               : lane >= 10 ? 4
                                            : 1;
}

/* The exported call may write only the fields that the oldest callers have room for. */
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *result)
{
    struct command command = {.operation = DO_QUERY_DEVICE};

    if (context_control(context, &command))
        return command.error;
    if (port < 1 || port > command.device.port_count)
        return EINVAL;

    struct port_description description = command.device.ports[port - 1];
    struct ibv_port_attr attributes = {
        .state = description.up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .phys_state = description.up ? LINK_UP : DISABLED,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = description.mtu,
        .gid_tbl_len = GIDS_MAX,
        .pkey_tbl_len = PARTITIONS_MAX,
        .lid = description.lid,
        .max_msg_sz = 1 << 30,
        .link_layer = description.lid ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
    };
    set_speed(&attributes, description.gigabits);
    memcpy(result, &attributes, offsetof(struct ibv_port_attr, flags));
    return 0;
}

/* For earlier releases, which know only the default partition. */
int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
    if (index != 0 || port < 1 || port > ((struct context *)context)->device.description.port_count)
        return -1;
    *key = 0xffff;
    return 0;
}

const char *ibv_port_state_str(enum ibv_port_state state)
{
    return state == IBV_PORT_ACTIVE ? "active" : "down";
}
