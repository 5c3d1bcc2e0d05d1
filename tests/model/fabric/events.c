/* Asynchronous events. A device's async_fd holds one byte for as long as some wait here. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "fabric/fabric.h"

struct async_event {
    struct ibv_async_event public;
    uint32_t subject; /* the handle of a queue, or 0 */
    struct async_event *prev, *next;
};

static void announce(struct session *file)
{
    if (file->async_events && !file->announced)
        file->announced = send(file->fd, "", 1, MSG_NOSIGNAL) == 1;
}

static void add(const struct session *opener, struct ibv_async_event public, uint32_t subject)
{
    struct session *file = object_find(opener->event_file, KIND_SESSION);

    if (!file)
        return;

    struct async_event *event = allocate(sizeof *event);
    *event = (struct async_event){public, .subject = subject};
    DL_APPEND(file->async_events, event);
    announce(file);
}

void event_raise(const struct object *object, enum ibv_event_type type)
{
    add(object->session, (struct ibv_async_event){{(void *)(uintptr_t)object->cookie}, type},
        object->handle);
}

void event_broadcast(const struct device *device, uint8_t port, enum ibv_event_type type)
{
    for (const struct object *object = fabric.objects; object; object = object->hh.next)
        if (object->kind == KIND_SESSION && object->session->device == device)
            add(object->session, (struct ibv_async_event){{.port_num = port}, type}, 0);
}

/* A queue takes its unread events with it, and so does the descriptor. */
void events_withdraw(const struct object *object)
{
    bool is_file = object->kind == KIND_SESSION;
    struct session *file =
        is_file ? object->session : object_find(object->session->event_file, KIND_SESSION);

    for (struct async_event *event = file ? file->async_events : NULL, *next = NULL; event;
         event = next) {
        next = event->next;
        if (is_file || event->subject == object->handle) {
            DL_DELETE(file->async_events, event);
            free(event);
        }
    }
}

int event_take(struct session *file, struct ibv_async_event *public)
{
    struct async_event *event = file->async_events;

    file->announced = false;
    if (!event)
        return EAGAIN;
    *public = event->public;
    DL_DELETE(file->async_events, event);
    free(event);
    announce(file);
    return 0;
}
