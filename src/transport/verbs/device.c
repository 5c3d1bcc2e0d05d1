#include "transport/verbs/device.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "memory/containers.h"
#include "runtime/log.h"
#include "runtime/real.h"
#include "runtime/worker.h"
#include "transport/verbs/arena.h"
#include "transport/verbs/completion_queue.h"
#include "transport/verbs/hotplug.h"
#include "transport/verbs/soft_roce.h"
#include "util/clock.h"

enum { LOCAL_DISTANCE = 10, REMOTE_DISTANCE = 20 };

static PER_PROCESS struct {
    struct device *devices;
    struct job take_events;
    struct job rescan;
    uint64_t scanned_at;
    bool doubted;
    enum reason scan_failure;
} host;

static void read_distances(struct device *device)
{
    char path[64];
    char text[4 * NODES_MAX];
    char *rest = text;

    snprintf(path, sizeof path, "/sys/devices/system/node/node%d/distance", device->node);
    own_read_text(path, text, sizeof text);
    for (unsigned node = 0; node < NODES_MAX; node++)
        device->distances[node] = (uint8_t)strtoul(rest, &rest, 10);
}

uint8_t device_distance(const struct device *device, int node)
{
    if (node < 0 || device->node < 0 || node == device->node)
        return LOCAL_DISTANCE;
    return node < NODES_MAX && device->distances[node] ? device->distances[node] : REMOTE_DISTANCE;
}

void device_acquire(struct device *device)
{
    device->holders++;
}

/* The service thread may be about to report an event, so it is the one to free the device. */
static void free_device(struct task *task)
{
    struct device *device = CONTAINER_OF(task, struct device, closed);

    heap_delete(device);
}

/* libibverbs gets a number that it is allowed to close. */
static void give_back(struct own_fd *own, int *copy)
{
    if (own_is_open(own))
        *copy = (int)sys(SYS_fcntl, own_fd(own), F_DUPFD_CLOEXEC, 0);
    service_close(own);
}

static void close_context(struct device *device)
{
    if (!device->context)
        return;
    give_back(&device->events, &device->context->async_fd);
    give_back(&device->commands, &device->context->cmd_fd);
    rdma.ibv_close_device(device->context);
    device->context = NULL;
}

void device_release(struct device *device)
{
    if (--device->holders)
        return;
    close_context(device);
    device->closed.run = free_device;
    task_schedule(&device->closed, DELAY_NONE);
}

static void withdraw_ports(struct device *device)
{
    for (unsigned i = 0; i < DEVICE_PORTS_MAX; i++)
        port_update(&device->ports[i], &(struct port_description){0});
}

/* The kernel cannot finish removing a device until it is closed. If it stays, it is reopened. */
static void drop_device(struct device *device)
{
    log_info("%s has gone or failed", device->listed.name);
    LL_DELETE(host.devices, device);
    withdraw_ports(device);
    arena_abandon(device);
    device_release(device);
    devices_doubt();
}

static struct port_source source_of(const struct device *device, const struct ifaddrs *interfaces)
{
    return (struct port_source){&device->listed, interfaces, (unsigned)settings.pkey,
                                own_read_text};
}

/* False if the device does not answer. */
static bool refine(const struct device *device, unsigned number, struct port_description *port)
{
    struct ibv_port_attr attributes = {0};

    if (!device->context || !port->address_count)
        return true;
    if ((rdma.ibv_query_port)(device->context, (uint8_t)number, (void *)&attributes) != 0)
        return false;
    port_refine(port, &attributes);
    return true;
}

static bool update_ports(struct device *device, const struct ifaddrs *interfaces)
{
    struct port_source source = source_of(device, interfaces);

    for (unsigned number = 1; number <= DEVICE_PORTS_MAX && !time_until(device->retry_at);
         number++) {
        struct port_description description;

        if (!settings_allow_port(device->listed.name, number))
            continue;
        port_describe(&source, number, &description);
        if (!refine(device, number, &description))
            return false;
        port_update(&device->ports[number - 1], &description);
    }
    return true;
}

static void notice_events(struct own_fd *events)
{
    (void)events;
    job_submit(&host.take_events);
}

static enum reason open_context(struct device *device, struct ibv_device *listed)
{
    struct ibv_context *context = device->context = rdma.ibv_open_device(listed);

    if (!context) {
        int error = errno;

        log_info("%s cannot be opened: %s", listed->name, error_text(error));
        return error == EMFILE || error == ENOMEM ? reason_from_error(-error) : REASON_NO_DEVICE;
    }

    long error = sys(SYS_fcntl, context->async_fd, F_SETFL, O_NONBLOCK);
    if (!error)
        error = own_adopt_foreign(&device->commands, &context->cmd_fd);
    if (!error)
        error = own_adopt_foreign(&device->events, &context->async_fd);
    if (!error)
        error = service_watch(&device->events, EPOLLIN | EPOLLET, notice_events);
    return error ? reason_from_error(error) : REASON_NONE;
}

static bool is_named(const struct device *device, const struct ibv_device *listed)
{
    return strcmp(device->listed.name, listed->name) == 0;
}

static enum reason open_by_name(struct device *device)
{
    struct ibv_device **list = rdma.ibv_get_device_list(NULL);
    struct ibv_device **listed = list;

    if (!list)
        return errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_DEVICE;
    while (*listed && !is_named(device, *listed))
        listed++;

    enum reason reason =
        *listed && !device_is_forbidden(*listed) ? open_context(device, *listed) : REASON_NO_DEVICE;
    rdma.ibv_free_device_list(list);
    return reason;
}

static bool query(struct device *device)
{
    bool answers = rdma.ibv_query_device(device->context, &device->limits) == 0;

    for (unsigned i = 0; i < DEVICE_PORTS_MAX; i++)
        answers = answers && refine(device, i + 1, &device->ports[i].description);
    return answers;
}

enum reason device_open(struct device *device)
{
    if (device->context)
        return REASON_NONE;

    enum reason reason = open_by_name(device);
    if (!reason && !query(device))
        reason = REASON_NO_DEVICE;
    if (reason) {
        close_context(device);
        device->retry_at = deadline_after(reason == REASON_NO_DEVICE ? LONGEST_PAUSE : 0);
        withdraw_ports(device);
        host.scan_failure = reason;
        return reason;
    }
    device->provider = provider_of(device->limits.vendor_id);
    if (device->limits.vendor_id == SOFT_ROCE_VENDOR)
        soft_roce_hide_queues_from_children(device->context);
    return REASON_NONE;
}

static struct device *add_device(const struct ibv_device *listed)
{
    struct device *device = heap_new(struct device);

    if (!device)
        return NULL;
    device->listed = *listed;
    device->holders = 1;

    struct port_source source = source_of(device, NULL);
    device->node = port_node(&source);
    read_distances(device);
    for (unsigned i = 0; i < DEVICE_PORTS_MAX; i++)
        device->ports[i] = (struct port){.device = device, .number = (uint8_t)(i + 1)};
    LL_APPEND(host.devices, device);
    return device;
}

static void drop_unlisted(struct ibv_device **list)
{
    for (struct device *device = host.devices, *next = NULL; device; device = next) {
        struct ibv_device **listed = list;

        next = device->next;
        while (*listed && !is_named(device, *listed))
            listed++;
        if (!*listed)
            drop_device(device);
    }
}

/* Some iWARP devices have immediate data too, but they connect only through rdma_cm. */
static bool may_use(const struct ibv_device *listed)
{
    if (listed->transport_type != IBV_TRANSPORT_IB || !settings_allow_port(listed->name, 0))
        return false;
    if (!device_is_forbidden(listed))
        return true;
    log_info("%s is forbidden to this process", listed->name);
    return false;
}

static unsigned place_by_name(struct ibv_device **list, const struct ibv_device *listed)
{
    unsigned place = 0;

    for (; *list; list++)
        place += strverscmp((*list)->name, listed->name) < 0;
    return place;
}

static enum reason add_listed(struct ibv_device **list)
{
    for (struct ibv_device **listed = list; *listed; listed++) {
        struct device *device = host.devices;

        while (device && !is_named(device, *listed))
            device = device->next;
        if (!device && !may_use(*listed))
            continue;

        enum reason reason = hotplug_watch(&host.rescan);
        if (reason)
            return reason;
        if (!device && !(device = add_device(*listed)))
            return REASON_NO_RESOURCES;
        device->place = place_by_name(list, *listed);
    }
    return REASON_NONE;
}

/* To keep a descriptor for it would keep a way out of the new root. So what is known stays. */
static bool has_lost_sysfs(void)
{
    return process.has_changed_root && sys(SYS_faccessat, AT_FDCWD, "/sys/class", F_OK) != 0;
}

static enum reason update_devices(void)
{
    if (has_lost_sysfs())
        return REASON_NONE;
    errno = 0;
    struct ibv_device **list = rdma.ibv_get_device_list(NULL);
    if (!list)
        return errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_DEVICE;
    drop_unlisted(list);

    enum reason reason = add_listed(list);
    rdma.ibv_free_device_list(list);
    return reason;
}

static enum reason update_all_ports(void)
{
    struct ifaddrs *interfaces = NULL;

    if (!host.devices || has_lost_sysfs())
        return REASON_NONE;
    int error = getifaddrs(&interfaces) == 0 ? 0 : -errno;
    if (error)
        return reason_from_error(error);
    for (struct device *device = host.devices, *next = NULL; device; device = next) {
        next = device->next;
        if (!update_ports(device, interfaces))
            drop_device(device);
    }
    freeifaddrs(interfaces);
    return REASON_NONE;
}

static void scan(struct job *job)
{
    (void)job;
    host.doubted = false;
    host.scan_failure = update_devices();

    enum reason reason = update_all_ports();
    if (reason)
        host.scan_failure = reason;
    host.scanned_at = clock_now();
}

/* Returns whether the device still works. */
static bool take_event(struct device *device, struct ibv_async_event *event, bool *ports_changed)
{
    log_debug("%s: %s", device->listed.name, rdma.ibv_event_type_str(event->event_type));
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        return false;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: {
        struct port_user *user = event->element.qp->qp_context;

        user->on_outdated(user);
        return true;
    }
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        completion_queue_refill(event->element.srq->srq_context);
        return true;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
        *ports_changed = true;
        return true;
    default:
        return true;
    }
}

static void take_events(struct job *job)
{
    bool ports_changed = false;

    (void)job;
    for (struct device *device = host.devices, *next = NULL; device; device = next) {
        struct ibv_async_event event;
        bool works = true;

        next = device->next;
        if (!device->context)
            continue;
        errno = 0;
        while (works && rdma.ibv_get_async_event(device->context, &event) == 0) {
            works = take_event(device, &event, &ports_changed);
            rdma.ibv_ack_async_event(&event);
        }
        if (!works || errno != EAGAIN)
            drop_device(device);
    }
    if (ports_changed && update_all_ports())
        devices_doubt();
}

void devices_doubt(void)
{
    host.doubted = true;
}

enum reason devices_probe(bool opens_all)
{
    enum reason reason = rdma_core_open();
    bool settled = ports_first() && !host.doubted && !host.scan_failure;

    if (reason)
        return reason;
    if (!host.scanned_at) {
        host.take_events.run = take_events;
        host.rescan.run = scan;
    }
    if (!host.scanned_at || !time_until(host.scanned_at + (settled ? RECHECK_LATER : RECHECK_SOON)))
        scan(NULL);
    for (struct device *device = host.devices; device && opens_all; device = device->next)
        device_open(device);
    if (ports_first())
        return REASON_NONE;
    return host.scan_failure ? host.scan_failure : REASON_NO_DEVICE;
}
