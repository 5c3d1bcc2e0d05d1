#include "transport/route.h"

#include <inttypes.h>

#include "memory/budget.h"
#include "memory/containers.h"
#include "runtime/fault.h"
#include "runtime/log.h"
#include "stats/counters.h"
#include "util/clock.h"

const struct transport *transport_for(unsigned path)
{
    switch (path) {
    case SHUNT_PATH_SHM:
        return &shm_transport;
    case SHUNT_PATH_VERBS:
        return &verbs_transport;
    case SHUNT_PATH_RSOCKET:
        return &rsocket_transport;
    default:
        return NULL;
    }
}

enum reason route_open(const struct transport *transport, struct control *control,
                       struct route **route)
{
    struct route *made = heap_alloc(transport->route_size);

    if (!made)
        return REASON_NO_RESOURCES;
    made->transport = transport;
    made->control = control;

    enum reason reason = transport->open_route ? transport->open_route(made) : REASON_NONE;
    if (reason)
        heap_free(made, transport->route_size);
    else
        *route = made;
    return reason;
}

static void free_link(struct link *link)
{
    task_cancel(&link->task);
    link->operations->close(link);
    context_close(&link->own_context);
    DL_DELETE(link->route->links, link);
    heap_free(link->lanes, link->slots * sizeof(struct lane *));
    heap_free(link, link->operations->size);
}

static void send_about(struct route *route, uint64_t id, struct frame *frame, int fd)
{
    frame->path = (uint8_t)route->transport->path;
    frame->id = id;
    route->control->send(route->control, frame, fd);
}

void link_send(struct link *link, struct frame *frame, int fd)
{
    send_about(link->route, link->id, frame, fd);
}

void link_announce(struct link *link)
{
    link->route->control->link_changed(link->route->control, link);
}

void link_ready(struct link *link)
{
    if (link->state != LINK_CONNECTING)
        return;
    link->state = LINK_READY;
    if (link->context == &link->own_context)
        context_start(link->context);
    link->ready_at = clock_now();
    link->deadline = link->ready_at + IDLE_TIME;
    counter_add(links, 1);
    counter_add(links_made, 1);
    log_debug("link %" PRIu64 " is ready", link->id);
    link_announce(link);
}

/* A shortage at either end says nothing about the ports. */
bool link_was_failed_by_fabric(const struct link *link)
{
    return link->trouble == REASON_GARBLED ||
           (link->trouble == REASON_LINK_FAILED &&
            (!link->peers_reason || link->peers_reason == REASON_LINK_FAILED));
}

/* Links that fail together count once. */
static void pause_after(const struct link *link)
{
    struct route *route = link->route;
    bool has_lasted = link->ready_at && !time_until(link->ready_at + LONGEST_PAUSE);

    route->failure = link->trouble;
    if (time_until(route->retry_at))
        return;
    if (!route->pause || has_lasted || !link_was_failed_by_fabric(link))
        route->pause = RETRY_PAUSE;
    else
        route->pause = min_u64(2 * route->pause, LONG_IDLE_TIME);
    route->retry_at = deadline_after(route->pause);
}

static void warn_of_garbling(void)
{
    static PER_PROCESS bool has_warned;

    if (!has_warned)
        log_warn("an RDMA link has garbled its test bytes, so its connections stay on TCP");
    has_warned = true;
}

void link_fail(struct link *link, enum reason reason)
{
    struct route *route = link->route;

    if (link->state == LINK_FAILED)
        return;
    log_debug("link %" PRIu64 " ends: %s", link->id, reason_name(reason));
    if (link->state == LINK_READY)
        counter_add(links, -1);
    else if (link->active && reason == REASON_LINK_FAILED)
        route->first_address = link->first_address + 1;
    for (unsigned i = 0; i < LINKS_PER_ROUTE; i++)
        if (route->chosen[i] == link)
            route->chosen[i] = NULL;
    link_halt(link, reason);
    if (reason == REASON_GARBLED)
        warn_of_garbling();
    if (link_was_failed_by_fabric(link) && !route->transport->shares_memory)
        fault_note(link->ready_at ? FAULT_link_failures : FAULT_failed_probes,
                   link->peers_reason ? "the other end says so" : link->cause);
    if (reason != REASON_ENDED)
        pause_after(link);
    link_send(link, &(struct frame){.type = FRAME_LINK_FAILED, .reason = (uint8_t)reason}, -1);
    if (link->stopping)
        link_announce(link);
    else
        link_stopped(link);
}

void link_stopped(struct link *link)
{
    link->stopping = false;
    if (!link->route->control) {
        route_close(link->route);
        return;
    }
    /* Waiters may still hold its number. */
    own_mute(&link->own_context.doorbell);
    link_announce(link);
    task_schedule(&link->task, DELAY_NONE);
}

bool route_keeps_link(const struct route *route, uint64_t deadline)
{
    const struct link *link = NULL;

    DL_SEARCH_SCALAR(route->links, link, state, LINK_READY);
    return link && route->transport->keeps_links && !budget_is_short() &&
           time_until(deadline + LONG_IDLE_TIME);
}

/* Only the end that names a link in new pairings may retire it, so none can name a dead one. */
static void update_link(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, task);
    bool overdue = clock_now() >= link->deadline;

    if (link->state == LINK_FAILED) {
        if (!link->users && !link->stopping)
            free_link(link);
    } else if (link->trouble) {
        link_fail(link, link->trouble);
    } else if (link->state != LINK_READY || (!link->users && link->active)) {
        if (!overdue)
            task_schedule(task, DELAY_1_S);
        else if (link->state == LINK_READY && route_keeps_link(link->route, link->deadline))
            task_schedule(task, DELAY_10_S);
        else
            link_fail(link, link->state == LINK_READY ? REASON_ENDED : REASON_LINK_FAILED);
    }
}

static struct link *new_link(struct route *route, uint64_t id, bool active)
{
    struct link *link = NULL;
    unsigned count = 0;

    DL_COUNT(route->links, link, count);
    link = count < LINKS_KEPT_MAX ? heap_alloc(route->transport->link->size) : NULL;
    if (!link)
        return NULL;
    link->operations = route->transport->link;
    link->own_context.operations = &link->operations->context;
    link->own_context.shares_memory = route->transport->shares_memory;
    link_join(link, &link->own_context);
    link->route = route;
    link->id = id;
    link->active = active;
    link->first_address = route->first_address;
    link->task.run = update_link;
    link->deadline = clock_now() + SETUP_TIME;
    DL_APPEND(route->links, link);
    task_schedule(&link->task, DELAY_1_S);
    return link;
}

void link_open(struct link *link, unsigned thread_number, int node)
{
    if (link->state != LINK_NEW)
        return;
    link->state = LINK_CONNECTING;
    link->thread = thread_number;
    link->node = node;
    link->operations->open(link);
}

void link_leave(struct link *link)
{
    if (--link->users)
        return;
    if (link->state == LINK_READY)
        link->deadline = clock_now() + IDLE_TIME;
    task_schedule(&link->task, link->state == LINK_FAILED ? DELAY_NONE : DELAY_1_S);
}

static struct link *find_link(const struct route *route, uint64_t id)
{
    struct link *link = NULL;

    DL_SEARCH_SCALAR(route->links, link, id, id);
    return link;
}

enum reason route_choose_link(struct route *route, unsigned contexts, struct link **link)
{
    unsigned index = contexts % LINKS_PER_ROUTE;

    for (unsigned tried = 1; tried < LINKS_PER_ROUTE; tried++)
        if (route->chosen[index] && route->chosen[index]->users >= LINK_SLOTS - 1)
            index = (index + 1) % LINKS_PER_ROUTE;
    if (!route->chosen[index]) {
        if (clock_now() < route->retry_at)
            return route->failure;
        route->links_asked++;
        route->chosen[index] =
            new_link(route, route->links_asked << 1 | route->control->dialled, true);
        if (!route->chosen[index])
            return REASON_NO_RESOURCES;
    }
    *link = route->chosen[index];
    (*link)->users++;
    return REASON_NONE;
}

struct link *route_ready_link(const struct route *route, unsigned contexts)
{
    struct link *link = route->chosen[contexts % LINKS_PER_ROUTE];

    return link && link->state == LINK_READY && link->users < LINK_SLOTS - 1 ? link : NULL;
}

static unsigned links_granted(const struct route *route)
{
    unsigned count = 0;

    for (const struct link *link = route->links; link; link = link->next)
        count += !link->active && link->state != LINK_FAILED;
    return count;
}

enum reason route_grant_link(struct route *route, uint64_t id, struct link **link)
{
    struct link *found = find_link(route, id);

    if ((id & 1) == route->control->dialled)
        return REASON_PROTOCOL;
    if (!found && id > route->last_link_granted && links_granted(route) < LINKS_PER_ROUTE) {
        route->last_link_granted = id;
        found = new_link(route, id, false);
    }
    /* The peer would otherwise go on naming it. */
    if (!found)
        send_about(route, id, &(struct frame){.type = FRAME_LINK_FAILED, .reason = REASON_ENDED},
                   -1);
    if (!found || found->state == LINK_FAILED)
        return REASON_LINK_FAILED;
    found->users++;
    *link = found;
    return REASON_NONE;
}

bool route_take_frame(struct route *route, const struct frame *frame, struct own_fd *passed)
{
    const struct transport *transport = route->transport;

    if (frame->type == FRAME_MEMORY)
        return transport->take_route_frame && transport->take_route_frame(route, frame, passed);

    struct link *link = find_link(route, frame->id);
    if (!link || link->state == LINK_FAILED)
        return true;
    if (frame->type == FRAME_DOORBELL) {
        context_acknowledge(link->context);
        return true;
    }
    if (frame->type == FRAME_LINK_FAILED) {
        link->peers_reason = frame->reason;
        link_fail(link, frame->reason == REASON_ENDED || frame->reason == REASON_GARBLED
                            ? (enum reason)frame->reason
                            : REASON_LINK_FAILED);
        return true;
    }
    return link->state == LINK_CONNECTING && link->operations->take_frame(link, frame, passed);
}

void route_drain(struct route *route)
{
    for (struct link *link = route->links; link; link = link->next)
        context_acknowledge(link->context);
}

void route_fail(struct route *route, enum reason reason)
{
    for (struct link *link = route->links; link; link = link->next)
        link_fail(link, reason);
}

void route_close(struct route *route)
{
    route->control = NULL;
    for (struct link *link = route->links, *next = NULL; link; link = next) {
        next = link->next;
        if (!link->stopping)
            free_link(link);
    }
    if (route->links)
        return;
    if (route->transport->close_route)
        route->transport->close_route(route);
    heap_free(route, route->transport->route_size);
}
