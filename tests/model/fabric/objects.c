/* The table of everything that has a handle. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/fabric.h"

void *object_create(struct session *session, enum kind kind, size_t size)
{
    static uint32_t last_handle;
    struct object *object = allocate(size);

    object->handle = ++last_handle;
    object->kind = kind;
    object->session = session ? session : (struct session *)object;
    HASH_ADD_INT(fabric.objects, handle, object);
    if (session)
        DL_PREPEND(session->objects, object);
    return object;
}

void *object_find(uint32_t handle, enum kind kind)
{
    struct object *object = NULL;

    HASH_FIND_INT(fabric.objects, &handle, object);
    return object && object->kind == kind ? object : NULL;
}

void object_destroy(struct object *object, bool abandoned)
{
    struct process *process = object->session->process;

    if (object->kind == KIND_QP)
        engine_remove((struct queue_pair *)object);
    if (object->kind == KIND_CQ)
        process->counters->completion_queues--;
    if (object->kind == KIND_SRQ)
        process->counters->shared_receive_queues--;
    events_withdraw(object);
    if (object->pinned)
        process->counters->pinned_bytes -= object->pinned;
    if (object->block && abandoned)
        LL_PREPEND(process->abandoned, object->block);
    else if (object->block)
        arena_give(object->block);
    if (object->kind != KIND_SESSION)
        DL_DELETE(object->session->objects, object);
    HASH_DEL(fabric.objects, object);
    free(object);
}

void blame(const struct object *object, const char *what)
{
    pid_t pid = object->session->process->pid;

    if (!fabric.arena->strict)
        return;
    dprintf(fabric.violations, "process %d: %s\n", pid, what);
    kill(pid, SIGABRT);
}
