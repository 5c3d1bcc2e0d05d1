/* The kernel's part of verbs: making objects, and charging for the memory that they lock. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "fabric/fabric.h"

/* Finds the first device of the caller's host from a given number on. */
static struct device *device_from(const struct session *session, uint32_t number)
{
    struct device *device = fabric.devices;

    while (device && (device->description.number < number || device->removed ||
                      device->host != session->process->host))
        device = device->next;
    return device;
}

static int next_device(const struct session *session, struct command *command)
{
    const struct device *device = device_from(session, command->device.number + 1);

    if (device)
        command->device = device->description;
    return device ? 0 : ENODEV;
}

static int open_device(struct session *session, const struct command *command)
{
    struct device *device = device_from(session, command->device.number);
    struct process *process = session->process;
    char path[64];

    if (!device || device->description.number != command->device.number)
        return ENODEV;
    snprintf(path, sizeof path, "/proc/%d/mem", process->pid);
    if (process->memory < 0 && (process->memory = open(path, O_RDWR)) < 0)
        return errno;
    session->device = device;
    process->counters->devices_opened++;
    session->event_file = command->handle;
    return 0;
}

/* What it held before is released only afterwards. */
static void pin(struct object *object, uint64_t bytes)
{
    struct counters *counters = counters_of(object);

    counters->peak_pinned_bytes = MAX(counters->peak_pinned_bytes, counters->pinned_bytes + bytes);
    counters->pinned_bytes += bytes - object->pinned;
    object->pinned = bytes;
}

static void *create(struct session *session, struct command *command, enum kind kind, size_t size)
{
    struct object *object = object_create(session, kind, size);

    object->cookie = command->cookie;
    pin(object, command->pinned);
    command->handle = object->handle;
    return object;
}

static void *share(struct object *object, struct command *command, size_t size)
{
    object->block = arena_take(size);
    command->memory = object->block->offset;
    return block_memory(object->block);
}

static void create_region(struct session *session, struct command *command)
{
    struct region *region = create(session, command, KIND_REGION, sizeof *region);

    region->pd = command->region.pd;
    region->access = command->region.access;
    region->address = command->region.address;
    region->length = command->region.length;
    region->iova = command->region.iova;
    session->process->counters->registrations++;
    if (region->access & IBV_ACCESS_RELAXED_ORDERING)
        session->process->counters->relaxed_registrations++;
}

static void give_ring(struct completion_queue *queue, struct command *command)
{
    queue->size = command->cq.size;
    queue->ring = share(&queue->object, command,
                        sizeof *queue->ring + queue->size * sizeof(struct completion));
}

static void create_completion_queue(struct session *session, struct command *command)
{
    struct completion_queue *queue = create(session, command, KIND_CQ, sizeof *queue);

    queue->channel = command->cq.channel;
    give_ring(queue, command);
    session->process->counters->completion_queues++;
}

/* The program holds the queue's lock meanwhile. */
static int resize_completion_queue(struct completion_queue *queue, struct command *command)
{
    struct completion_queue old = *queue;

    if (old.ring->produced - old.ring->consumed > command->cq.size)
        return EINVAL;
    give_ring(queue, command);
    memcpy(queue->ring, old.ring, sizeof *old.ring);
    for (uint64_t position = old.ring->consumed; position < old.ring->produced; position++)
        queue->ring->entries[position % queue->size] = old.ring->entries[position % old.size];
    arena_give(old.object.block);
    pin(&queue->object, command->pinned);
    counters_of(&queue->object)->resizes++;
    return 0;
}

static size_t receive_ring_size(uint32_t entries)
{
    return sizeof(struct receive_ring) + entries * sizeof(struct receive_request);
}

static void create_shared_receive_queue(struct session *session, struct command *command)
{
    struct shared_receive_queue *queue = create(session, command, KIND_SRQ, sizeof *queue);

    queue->pd = command->srq.pd;
    queue->ring = share(&queue->object, command, receive_ring_size(command->srq.size));
    queue->ring->size = command->srq.size;
    session->process->counters->shared_receive_queues++;
}

static void create_queue_pair(struct session *session, struct command *command)
{
    struct queue_pair *pair = create(session, command, KIND_QP, sizeof *pair);
    struct shared_receive_queue *shared = object_find(command->qp.srq, KIND_SRQ);
    struct queue_pair_shape shape = command->qp.shape;

    pair->pd = command->qp.pd;
    pair->send_cq = object_find(command->qp.send_cq, KIND_CQ);
    pair->receive_cq = object_find(command->qp.receive_cq, KIND_CQ);
    pair->queues = share(&pair->object, command,
                         sizeof *pair->queues + (size_t)shape.sends * shape.send_size +
                             receive_ring_size(shape.receives));
    pair->queues->shape = shape;
    own_receives(pair->queues)->size = shape.receives;
    pair->shared = shared;
    pair->receives = shared ? shared->ring : own_receives(pair->queues);
    pair->receive_pd = shared ? shared->pd : pair->pd;
    engine_add(pair);
    command->qp.doorbell = pair->doorbell;
}

/* The kernel counts whole pages, for the process as a whole, against its limit of the moment. */
static int check_limit(const struct session *session, const struct command *command)
{
    if (command->pinned && !command->pin_limit)
        return EPERM;
    return command->pinned &&
                   session->process->counters->pinned_bytes + command->pinned > command->pin_limit
               ? ENOMEM
               : 0;
}

int verbs_command(struct session *session, struct command *command)
{
    if (command->operation == DO_NEXT_DEVICE)
        return next_device(session, command);
    if (command->operation == DO_OPEN_DEVICE)
        return open_device(session, command);
    if (command->operation == DO_GET_ASYNC_EVENT)
        return event_take(session, &command->async_event);

    int error = session->device->removed ? EIO : check_limit(session, command);
    if (error)
        return error;
    switch (command->operation) {
    case DO_CREATE_PD:
        create(session, command, KIND_PD, sizeof(struct object));
        break;
    case DO_CREATE_REGION:
        create_region(session, command);
        break;
    case DO_CREATE_WINDOW:
        ((struct window *)create(session, command, KIND_WINDOW, sizeof(struct window)))->pd =
            command->region.pd;
        session->process->counters->windows_made++;
        break;
    case DO_CREATE_CQ:
        create_completion_queue(session, command);
        break;
    case DO_RESIZE_CQ:
        return resize_completion_queue(object_find(command->handle, KIND_CQ), command);
    case DO_CREATE_SRQ:
        create_shared_receive_queue(session, command);
        break;
    case DO_ARM_SRQ:
        ((struct shared_receive_queue *)object_find(command->handle, KIND_SRQ))->limit =
            command->srq.size;
        break;
    case DO_CREATE_QP:
        create_queue_pair(session, command);
        break;
    case DO_MODIFY_QP:
        return path_modify(object_find(command->handle, KIND_QP), &command->modify.attributes,
                           command->modify.mask);
    case DO_QUERY_QP:
        command->modify.attributes =
            ((struct queue_pair *)object_find(command->handle, KIND_QP))->attributes;
        break;
    default:
        command->device = session->device->description;
    }
    return 0;
}
