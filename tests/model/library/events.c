/* Asynchronous events. */
#include <unistd.h>

#include "library/objects.h"

/* Where the event's queue counts those that it cannot be destroyed without, or NULL. */
static _Atomic int *unacknowledged(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
        return &((struct completion_queue *)event->element.cq)->unacknowledged;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        return &((struct shared_receive_queue *)event->element.srq)->unacknowledged;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return &((struct queue_pair *)event->element.qp)->unacknowledged;
    default:
        return NULL;
    }
}

int ibv_get_async_event(struct ibv_context *public, struct ibv_async_event *event)
{
    struct context *context = (struct context *)public;
    struct command command;

    session_check(&context->event_file, __func__);
    do { /* the event that was announced may have been withdrawn since */
        ssize_t size = read(public->async_fd, &(char){0}, 1);

        if (size == 0)
            errno = EIO;
        if (size != 1)
            return -1;
        command = (struct command){.operation = DO_GET_ASYNC_EVENT};
        pthread_mutex_lock(&context->events_lock);
        if (session_call(&context->event_file, &command) == 0 &&
            unacknowledged(&command.async_event))
            ++*unacknowledged(&command.async_event);
        pthread_mutex_unlock(&context->events_lock);
    } while (command.error);
    *event = command.async_event;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (unacknowledged(event) && --*unacknowledged(event) < 0)
        model_violation("ibv_ack_async_event: more than were got");
}

const char *ibv_event_type_str(enum ibv_event_type type)
{
    static const char *const names[] = {
        [IBV_EVENT_CQ_ERR] = "completion queue overrun",
        [IBV_EVENT_QP_FATAL] = "queue pair failed",
        [IBV_EVENT_QP_REQ_ERR] = "invalid request",
        [IBV_EVENT_QP_ACCESS_ERR] = "access violation",
        [IBV_EVENT_DEVICE_FATAL] = "device failed",
        [IBV_EVENT_PORT_ACTIVE] = "port active",
        [IBV_EVENT_PORT_ERR] = "port error",
        [IBV_EVENT_QP_LAST_WQE_REACHED] = "last receive reached",
        [IBV_EVENT_SRQ_LIMIT_REACHED] = "few shared receives",
        [IBV_EVENT_GID_CHANGE] = "GID table change",
    };

    return type < sizeof names / sizeof *names && names[type] ? names[type] : "unknown";
}
