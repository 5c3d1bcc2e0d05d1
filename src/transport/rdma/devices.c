#include "transport/rdma/devices.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/real.h"
#include "base/service.h"
#include "pool/placement.h"

#define SURVEY_LIFETIME SECONDS

enum { LISTEN_BACKLOG = 128, EVENTS_AT_ONCE = 16 };

static PER_PROCESS struct {
    struct rdma_event_channel *channel;
    struct own_fd channel_fd;
    bool refused; /* the kernel takes no more commands, since the process changed its user */
    struct device *devices;
    struct rdma_address *addresses;
    uint64_t surveyed_until;
    enum reason survey_failure;
    bool (*on_request)(struct rdma_cm_id *id, const uint8_t token[TOKEN_SIZE]);
} host;

static int node_of(const struct ibv_device *device)
{
    char path[IBV_SYSFS_PATH_MAX + 32];
    char text[16] = "";

    snprintf(path, sizeof path, "%s/device/numa_node", device->ibdev_path);

    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NODE_ANY;

    long size = sys(SYS_read, fd, text, sizeof text - 1);
    sys(SYS_close, fd);
    return size > 0 && text[0] != '-' ? (int)strtol(text, NULL, 10) : NODE_ANY;
}

static struct device *add_device(struct ibv_context *context)
{
    struct device *device = heap_new(struct device);

    if (!device)
        return NULL;
    device->context = context;
    device->node = node_of(context->device);
    device->allowed = rdma.ibv_query_device(context, &device->limits) == 0 &&
                      (!settings.device[0] || strcmp(settings.device, context->device->name) == 0);
    /* No attribute tells which iWARP devices have it. */
    device->has_immediate_data = context->device->transport_type == IBV_TRANSPORT_IB;
    own_adopt_foreign(&device->commands, &context->cmd_fd);
    own_adopt_foreign(&device->events, &context->async_fd);
    LL_PREPEND(host.devices, device);
    return device;
}

struct device *device_acquire(struct ibv_context *context)
{
    struct device *device = host.devices;

    while (device && (device->context != context || (device->removed && !device->users)))
        device = device->next;
    if (!device)
        device = add_device(context);
    if (device)
        device->users++;
    return device;
}

/* librdmacm keeps a device open until another replaces it, which would hold up the removal. */
void device_release(struct device *device)
{
    if (--device->users == 0 && device->removed) {
        own_mute(&device->commands);
        own_mute(&device->events);
    }
}

bool device_serves(const struct device *device, bool need_immediate_data)
{
    return device->allowed && !device->removed && own_is_open(&device->commands) &&
           (device->has_immediate_data || !need_immediate_data);
}

static void remove_address(struct rdma_address *address)
{
    LL_DELETE(host.addresses, address);
    rdma.rdma_destroy_id(address->id);
    device_release(address->device);
    heap_delete(address);
    host.surveyed_until = 0;
}

static void take_address_event(struct cm_client *client, const struct rdma_cm_event *event)
{
    struct rdma_address *address = (struct rdma_address *)client;

    if (event->event != RDMA_CM_EVENT_DEVICE_REMOVAL)
        return;
    log_info("%s is being removed", address->device->context->device->name);
    address->device->removed = true;
    remove_address(address);
}

static void take_request(struct rdma_cm_id *id, const uint8_t token[TOKEN_SIZE])
{
    if (host.on_request(id, token))
        return;
    counter_add(rejected, 1);
    rdma.rdma_reject(id, NULL, 0);
    rdma.rdma_destroy_id(id);
}

static void give_up_on_cm(void)
{
    log_info("rdma_cm refuses this process, which has changed its user");
    host.refused = true;
    service_watch(&host.channel_fd, 0, NULL);
    own_mute(&host.channel_fd);
    for (struct device *device = host.devices; device; device = device->next)
        device->removed = true;
    while (host.addresses)
        remove_address(host.addresses);
}

static void take_events(struct own_fd *channel_fd)
{
    (void)channel_fd;
    for (int count = 0; count < EVENTS_AT_ONCE; count++) {
        struct rdma_cm_event *event = NULL;
        uint8_t token[TOKEN_SIZE] = {0};

        if (rdma.rdma_get_cm_event(host.channel, &event) != 0) {
            if (errno == EACCES)
                give_up_on_cm();
            return;
        }

        /* An id cannot be destroyed while one of its events is out. */
        struct rdma_cm_event copy = *event;
        bool is_request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
        if (is_request && copy.param.conn.private_data_len >= TOKEN_SIZE)
            memcpy(token, copy.param.conn.private_data, TOKEN_SIZE);
        rdma.rdma_ack_cm_event(event);
        log_debug("%s, status %d", rdma.rdma_event_str(copy.event), copy.status);

        struct cm_client *client = copy.id->context;
        if (is_request)
            take_request(copy.id, token);
        else
            client->take_event(client, &copy);
    }
}

static enum reason open_channel(void)
{
    struct rdma_event_channel *channel = host.channel ? NULL : rdma.rdma_create_event_channel();

    if (!channel)
        return host.channel      ? REASON_NONE
               : errno == EMFILE ? REASON_NO_DESCRIPTORS
                                 : REASON_NO_DEVICE;

    long error = sys(SYS_fcntl, channel->fd, F_SETFL, O_NONBLOCK);
    if (!error)
        error = own_adopt_foreign(&host.channel_fd, &channel->fd);
    if (!error)
        error = service_watch(&host.channel_fd, EPOLLIN, take_events);
    if (error) {
        rdma.rdma_destroy_event_channel(channel);
        return reason_from_error(error);
    }
    host.channel = channel;
    return REASON_NONE;
}

struct rdma_cm_id *devices_create_id(struct cm_client *client)
{
    struct rdma_cm_id *id = NULL;

    return rdma.rdma_create_id(host.channel, &id, client, RDMA_PS_TCP) == 0 ? id : NULL;
}

/* Only the address of an RDMA device can be bound. */
static void try_address(struct endpoint endpoint)
{
    for (const struct rdma_address *known = host.addresses; known; known = known->next)
        if (endpoint_same_address(&known->endpoint, &endpoint))
            return;

    struct rdma_address *address = heap_new(struct rdma_address);
    struct rdma_cm_id *id = address ? devices_create_id(&address->client) : NULL;
    union socket_address name;

    endpoint.port = 0;
    endpoint_to_sockaddr(&endpoint, &name);
    if (id && rdma.rdma_bind_addr(id, &name.any) == 0 && id->verbs)
        address->device = device_acquire(id->verbs);
    else if (errno == EMFILE)
        host.survey_failure = REASON_NO_DESCRIPTORS;
    if (address && address->device) {
        address->client.take_event = take_address_event;
        address->id = id;
        endpoint_from_sockaddr(&address->endpoint, rdma_get_local_addr(id));
        LL_APPEND(host.addresses, address);
        return;
    }
    if (id)
        rdma.rdma_destroy_id(id);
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

static void survey(void)
{
    struct ifaddrs *entries = NULL;

    errno = 0;
    if (!has_devices() || getifaddrs(&entries) != 0) {
        host.survey_failure = errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_DEVICE;
        return;
    }
    host.survey_failure = open_channel();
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

static bool any_serves(bool need_immediate_data)
{
    for (const struct rdma_address *address = host.addresses; address; address = address->next)
        if (device_serves(address->device, need_immediate_data))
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

enum reason devices_probe(bool need_immediate_data)
{
    enum reason reason = host.refused ? REASON_NO_DEVICE : rdma_core_open();

    if (reason)
        return reason;
    if (!time_until(host.surveyed_until)) {
        survey();
        host.surveyed_until = deadline_after((host.addresses ? 30 : 1) * SURVEY_LIFETIME);
    }
    if (any_serves(need_immediate_data))
        return REASON_NONE;
    if (lacks_descriptors())
        return REASON_NO_DESCRIPTORS;
    return host.survey_failure ? host.survey_failure : REASON_NO_DEVICE;
}

struct rdma_address *devices_first_address(void)
{
    return host.addresses;
}

bool devices_listen(struct rdma_address *address,
                    bool (*on_request)(struct rdma_cm_id *id, const uint8_t token[TOKEN_SIZE]))
{
    host.on_request = on_request;
    if (!address->listening)
        address->listening = rdma.rdma_listen(address->id, LISTEN_BACKLOG) == 0;
    return address->listening;
}
