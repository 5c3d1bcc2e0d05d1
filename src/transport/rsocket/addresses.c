#include "transport/rsocket/addresses.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/epoll.h>

#include "memory/containers.h"
#include "runtime/log.h"
#include "runtime/real.h"
#include "runtime/service.h"
#include "runtime/worker.h"
#include "transport/rsocket/redirect.h"
#include "util/clock.h"

#define SYMBOL(name) LIBRARY_SYMBOL(cm, name)
#define CM_FUNCTIONS(X)                                                                            \
    X(rdma_create_event_channel)                                                                   \
    X(rdma_destroy_event_channel)                                                                  \
    X(rdma_get_cm_event)                                                                           \
    X(rdma_ack_cm_event)                                                                           \
    X(rdma_create_id)                                                                              \
    X(rdma_destroy_id)                                                                             \
    X(rdma_bind_addr)

static struct {
    CM_FUNCTIONS(LIBRARY_FUNCTION)
} cm;

/* A forked child inherits this, as it does librdmacm's devices, which it cannot open afresh. */
static bool used;

static PER_PROCESS struct {
    struct rdma_event_channel *channel;
    struct own_fd channel_fd;
    struct job take_events;
    struct task retry_events;
    bool refused; /* the kernel takes no more commands, since the process changed its user */
    struct cm_device *devices;
    struct lock lock; /* held to change the list of addresses */
    struct rdma_address *addresses;
    bool scanned;
    uint64_t scanned_until;
    enum reason scan_failure;
} host;

static struct cm_device *add_device(struct ibv_context *context)
{
    struct cm_device *device = heap_new(struct cm_device);

    if (!device)
        return NULL;
    device->context = context;
    own_adopt_foreign(&device->commands, &context->cmd_fd);
    own_adopt_foreign(&device->events, &context->async_fd);
    LL_PREPEND(host.devices, device);
    return device;
}

static struct cm_device *acquire_device(struct ibv_context *context)
{
    struct cm_device *device = host.devices;

    while (device && (device->context != context || (device->removed && !device->users)))
        device = device->next;
    if (!device)
        device = add_device(context);
    if (device)
        device->users++;
    return device;
}

/* librdmacm keeps a removed device's files open, and the kernel waits for them to be closed. */
void cm_device_release(struct cm_device *device)
{
    if (--device->users == 0 && device->removed) {
        own_mute(&device->commands);
        own_mute(&device->events);
    }
}

bool address_serves(const struct rdma_address *address)
{
    return address->allowed && !address->device->removed && own_is_open(&address->device->commands);
}

static void remove_address(struct rdma_address *address)
{
    addresses_lock();
    LL_DELETE(host.addresses, address);
    addresses_unlock();
    cm.rdma_destroy_id(address->id);
    cm_device_release(address->device);
    heap_delete(address);
    host.scanned_until = 0;
}

static void give_up_on_cm(void)
{
    log_info("rdma_cm refuses this process, which has changed its user");
    host.refused = true;
    service_watch(&host.channel_fd, 0, NULL);
    own_mute(&host.channel_fd);
    for (struct cm_device *device = host.devices; device; device = device->next)
        device->removed = true;
    while (host.addresses)
        remove_address(host.addresses);
}

static void take_events(struct job *job)
{
    struct rdma_cm_event *event = NULL;

    (void)job;
    while (!host.refused && cm.rdma_get_cm_event(host.channel, &event) == 0) {
        struct rdma_address *address = event->id->context;
        bool removed = event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;

        /* An id cannot be destroyed while one of its events is out. */
        cm.rdma_ack_cm_event(event);
        if (removed) {
            log_info("%s is being removed", address->device->context->device->name);
            address->device->removed = true;
            remove_address(address);
        }
    }
    if (host.refused)
        return;
    if (errno == EACCES)
        give_up_on_cm();
    else if (errno != EAGAIN)
        task_schedule(&host.retry_events, DELAY_20_MS);
}

static void notice_events(struct own_fd *channel_fd)
{
    (void)channel_fd;
    job_submit(&host.take_events);
}

static void retry_events(struct task *task)
{
    (void)task;
    job_submit(&host.take_events);
}

static enum reason open_channel(void)
{
    struct rdma_event_channel *channel = host.channel ? NULL : cm.rdma_create_event_channel();

    if (!channel)
        return host.channel      ? REASON_NONE
               : errno == EMFILE ? REASON_NO_DESCRIPTORS
                                 : REASON_NO_DEVICE;

    host.take_events.run = take_events;
    host.retry_events.run = retry_events;

    long error = sys(SYS_fcntl, channel->fd, F_SETFL, O_NONBLOCK);
    if (!error)
        error = own_adopt_foreign(&host.channel_fd, &channel->fd);
    if (!error)
        error = service_watch(&host.channel_fd, EPOLLIN | EPOLLET, notice_events);
    if (error) {
        cm.rdma_destroy_event_channel(channel);
        return reason_from_error(error);
    }
    host.channel = channel;
    return REASON_NONE;
}

/* Only the address of an RDMA device can be bound. */
static void try_address(struct endpoint endpoint)
{
    for (const struct rdma_address *known = host.addresses; known; known = known->next)
        if (endpoint_same_address(&known->endpoint, &endpoint))
            return;

    struct rdma_address *address = heap_new(struct rdma_address);
    struct rdma_cm_id *id = NULL;
    union socket_address name;

    endpoint.port = 0;
    endpoint_to_sockaddr(&endpoint, &name);
    if (address && cm.rdma_create_id(host.channel, &id, address, RDMA_PS_TCP) == 0 &&
        cm.rdma_bind_addr(id, &name.any) == 0 && id->verbs)
        address->device = acquire_device(id->verbs);
    else if (errno == EMFILE)
        host.scan_failure = REASON_NO_DESCRIPTORS;
    if (address && address->device) {
        address->allowed =
            settings_allow_port(address->device->context->device->name, id->port_num);
        address->id = id;
        endpoint_from_sockaddr(&address->endpoint, rdma_get_local_addr(id));
        addresses_lock();
        LL_APPEND(host.addresses, address);
        addresses_unlock();
        return;
    }
    if (id)
        cm.rdma_destroy_id(id);
    heap_delete(address);
}

static bool has_devices(void)
{
    int count = 0;
    struct ibv_device **list = rdma.ibv_get_device_list(&count);

    if (list)
        rdma.ibv_free_device_list(list);
    return list && count;
}

static void scan(void)
{
    struct ifaddrs *entries = NULL;

    errno = 0;
    if (!has_devices() || getifaddrs(&entries) != 0) {
        host.scan_failure = errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_DEVICE;
        return;
    }
    used = true;
    host.scan_failure = open_channel();
    for (const struct ifaddrs *entry = entries; entry && host.channel; entry = entry->ifa_next) {
        struct endpoint endpoint;

        if (entry->ifa_addr && entry->ifa_flags & IFF_RUNNING &&
            !(entry->ifa_flags & IFF_LOOPBACK) &&
            endpoint_from_sockaddr(&endpoint, entry->ifa_addr) &&
            !endpoint_is_link_local(&endpoint))
            try_address(endpoint);
    }
    freeifaddrs(entries);
}

static bool any_serves(void)
{
    for (const struct rdma_address *address = host.addresses; address; address = address->next)
        if (address_serves(address))
            return true;
    return false;
}

static bool lacks_descriptors(void)
{
    for (const struct rdma_address *address = host.addresses; address; address = address->next)
        if (!own_is_open(&address->device->commands))
            return true;
    return false;
}

enum reason addresses_prepare(void)
{
    static const struct library_symbol symbols[] = {CM_FUNCTIONS(SYMBOL)};
    static bool loaded;
    enum reason reason = used && !host.scanned ? REASON_FORKED : rdma_core_open();

    if (reason || loaded)
        return reason;
    errno = 0;
    loaded = library_open("librdmacm.so.1", symbols, COUNT_OF(symbols)) && redirect_install();
    reason = errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_RDMA_CORE;
    return loaded ? REASON_NONE : reason;
}

enum reason addresses_probe(void)
{
    enum reason reason = host.refused ? REASON_NO_DEVICE : addresses_prepare();

    if (reason)
        return reason;
    if (!time_until(host.scanned_until)) {
        host.scanned = true;
        scan();
        host.scanned_until = deadline_after(host.addresses ? RECHECK_LATER : RECHECK_SOON);
    }
    if (any_serves())
        return REASON_NONE;
    if (lacks_descriptors())
        return REASON_NO_DESCRIPTORS;
    return host.scan_failure ? host.scan_failure : REASON_NO_DEVICE;
}

struct rdma_address *addresses_first(void)
{
    return host.addresses;
}

void addresses_lock(void)
{
    lock_take(&host.lock);
}

void addresses_unlock(void)
{
    lock_release(&host.lock);
}
