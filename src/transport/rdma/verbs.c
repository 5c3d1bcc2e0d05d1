/* The verbs transport: making and ending its links, through rdma_cm. */
#include "base/containers.h"
#include "transport/rdma/invitation.h"
#include "transport/rdma/queue_pair.h"

enum {
    RESOLVE_MILLISECONDS = 2000,
    /* A write is given up after 7 tries of 4.096 us << 16, or 1.9 s. Soft-RoCE takes 7 retries to
       mean no limit. */
    ACK_TIMEOUT = 16,
    RETRIES = 6,
};

struct verbs_route {
    struct route route;
    struct domain *domains;
};

struct verbs_link {
    struct queue_pair pair;
    struct cm_client client;
    struct rdma_cm_id *id;
    struct domain *domain;
    bool uses_device;
    struct invitation invitation;
    unsigned tried;
    struct verbs_link *prev, *next; /* while its token is good */
};

static PER_PROCESS struct verbs_link *inviting;

static struct link *link_of(struct verbs_link *verbs)
{
    return &verbs->pair.base.link;
}

static struct domain **domains_of(struct verbs_link *verbs)
{
    return &((struct verbs_route *)link_of(verbs)->route)->domains;
}

static void withdraw_invitation(struct verbs_link *verbs)
{
    if (verbs->prev)
        DL_DELETE(inviting, verbs);
    verbs->prev = NULL;
}

static void stop(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    withdraw_invitation(verbs);
    queue_pair_destroy(&verbs->pair, verbs->id);
    if (verbs->id)
        rdma.rdma_destroy_id(verbs->id);
    verbs->id = NULL;
    if (verbs->uses_device)
        domain_stop(verbs->domain);
    verbs->uses_device = false;
}

static void close_link(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    if (verbs->domain)
        domain_leave(domains_of(verbs), verbs->domain);
    verbs->domain = NULL;
}

static enum reason start_queue_pair(struct verbs_link *verbs, bool active)
{
    struct rdma_conn_param parameters = {.retry_count = RETRIES};
    uint8_t timeout = ACK_TIMEOUT;
    enum reason reason = domain_join(domains_of(verbs), verbs->id->verbs, &verbs->domain);

    verbs->uses_device = !reason;
    if (!reason)
        reason = queue_pair_create(&verbs->pair, verbs->id, verbs->domain);
    if (reason)
        return reason;
    rdma.rdma_set_option(verbs->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
                         sizeof timeout);
    if (active) {
        parameters.private_data = verbs->invitation.token;
        parameters.private_data_len = TOKEN_SIZE;
    }
    return (active ? rdma.rdma_connect : rdma.rdma_accept)(verbs->id, &parameters) == 0
               ? REASON_NONE
               : REASON_LINK_FAILED;
}

/* The next address may lie behind another device, so nothing of the last attempt is kept. */
static void try_next_address(struct verbs_link *verbs, enum reason reason)
{
    struct link *link = link_of(verbs);

    while (link->active && link->state == LINK_CONNECTING &&
           verbs->tried < verbs->invitation.count) {
        union socket_address address;

        stop(link);
        close_link(link);
        own_close(&link->doorbell);
        endpoint_to_sockaddr(&verbs->invitation.addresses[verbs->tried++], &address);
        verbs->id = devices_create_id(&verbs->client);
        if (verbs->id &&
            rdma.rdma_resolve_addr(verbs->id, NULL, &address.any, RESOLVE_MILLISECONDS) == 0)
            return;
    }
    link_fail(link, reason);
}

static void take_event(struct cm_client *client, const struct rdma_cm_event *event)
{
    struct verbs_link *verbs = CONTAINER_OF(client, struct verbs_link, client);
    enum reason reason = REASON_NONE;

    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma.rdma_resolve_route(verbs->id, RESOLVE_MILLISECONDS) != 0)
            reason = REASON_LINK_FAILED;
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        reason = start_queue_pair(verbs, true);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        link_ready(link_of(verbs));
        break;
    case RDMA_CM_EVENT_DISCONNECTED: /* the control channel will say why */
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        reason = REASON_LINK_FAILED;
    }
    if (reason)
        try_next_address(verbs, reason);
}

static bool take_request(struct rdma_cm_id *id, const uint8_t token[TOKEN_SIZE])
{
    struct verbs_link *verbs = inviting;

    while (verbs && !invitation_matches(&verbs->invitation, token))
        verbs = verbs->next;
    if (!verbs)
        return false;
    withdraw_invitation(verbs);
    id->context = &verbs->client;
    verbs->id = id;

    enum reason reason = start_queue_pair(verbs, false);
    if (reason)
        link_fail(link_of(verbs), reason);
    return true;
}

static bool listen_at(struct rdma_address *address)
{
    return device_serves(address->device, true) && devices_listen(address, take_request);
}

static void open_link(struct link *link)
{
    struct verbs_link *verbs = (struct verbs_link *)link;
    enum reason reason = devices_probe(true);

    verbs->client.take_event = take_event;
    if (!reason && !link->active) {
        DL_APPEND(inviting, verbs);
        reason = invitation_prepare(&verbs->invitation, link, listen_at);
        if (!reason)
            reason = invitation_send(&verbs->invitation, link);
    }
    if (reason)
        link_fail(link, reason);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    struct verbs_link *verbs = (struct verbs_link *)link;

    (void)passed;
    if (!invitation_take(&verbs->invitation, link, frame))
        return false;
    if (verbs->invitation.complete)
        try_next_address(verbs, REASON_LINK_FAILED);
    return true;
}

static enum reason probe(void)
{
    return devices_probe(true);
}

static const struct link_operations link_operations = {
    .size = sizeof(struct verbs_link),
    .open = open_link,
    .take_frame = take_frame,
    .stop = stop,
    .close = close_link,
    .drain = queue_pair_drain,
    .arm = queue_pair_arm,
    .acknowledge = queue_pair_acknowledge,
};

const struct transport verbs_transport = {
    .path = SHUNT_PATH_VERBS,
    .probe = probe,
    .route_size = sizeof(struct verbs_route),
    .link = &link_operations,
    .channel = &mirror_operations,
};
