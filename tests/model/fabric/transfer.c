/* What happens to one send: the checks of keys and bounds, the copy, and the completions. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabric/fabric.h"

enum { UNDEFINED = 0x5a };

static void notify(struct completion_queue *queue)
{
    const struct session *channel = object_find(queue->channel, KIND_SESSION);

    queue->object.session->process->counters->notifications++;
    if (channel)
        send(channel->fd, &queue->object.handle, sizeof queue->object.handle, MSG_NOSIGNAL);
}

void complete(struct queue_pair *pair, bool is_receive, struct ibv_wc wc)
{
    struct completion_queue *queue = is_receive ? pair->receive_cq : pair->send_cq;
    struct completion_ring *ring = queue->ring;
    struct completion *entry = &ring->entries[ring->produced % queue->size];

    if (!queue->overrun && ring->produced - ring->consumed == queue->size) {
        blame(&queue->object, "a completion queue is overrun");
        event_raise(&queue->object, IBV_EVENT_CQ_ERR);
        queue->overrun = true;
    }
    if (queue->overrun)
        return;
    *entry = (struct completion){wc, pair->object.cookie,
                                 is_receive ? pair->receives->taken : pair->sends_done, is_receive};
    if (wc.status) { /* only three fields of a failed completion mean anything */
        memset(&entry->wc, UNDEFINED, sizeof entry->wc);
        entry->wc.wr_id = wc.wr_id;
        entry->wc.status = wc.status;
    }
    entry->wc.qp_num = pair->object.handle;
    pair->object.session->process->counters->completions++;
    /* Pairs with a program that arms and then polls: it gets the entry, an event, or both. */
    ring->produced++;
    if (atomic_exchange(&ring->armed, false))
        notify(queue);
}

/* Returns the address in the program, or 0 if the key does not grant this. */
static uint64_t translate(uint32_t pd, struct ibv_sge range, uint32_t access)
{
    const struct region *region = object_find(range.lkey, KIND_REGION);

    if (!region || region->pd != pd || (region->access & access) != access ||
        range.length > region->length || range.addr - region->iova > region->length - range.length)
        return 0;
    return region->address + (range.addr - region->iova);
}

static uint64_t translate_remote(const struct queue_pair *to, const struct send_request *request)
{
    struct ibv_sge range = {request->remote_address, request->length,
                            request->remote_key ^ REMOTE_KEY_BIT};
    const struct window *window =
        object_find((request->remote_key ^ WINDOW_KEY_BIT) >> 8, KIND_WINDOW);

    if (!window)
        return translate(to->pd, range, IBV_ACCESS_REMOTE_WRITE);
    range.lkey = window->range.lkey;
    if (window->key != request->remote_key || window->queue_pair != to->object.handle ||
        range.length > window->range.length ||
        range.addr - window->range.addr > window->range.length - range.length)
        return 0;
    return translate(to->pd, range, 0);
}

static enum ibv_wc_status bind_window(const struct queue_pair *pair,
                                      const struct send_request *request)
{
    struct window *window = object_find((request->window_key ^ WINDOW_KEY_BIT) >> 8, KIND_WINDOW);

    if (!window || window->pd != pair->pd || window->key ||
        !translate(pair->pd, request->parts[0], IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE)) {
        if (request->window_key)
            blame(&pair->object, "a window cannot be bound there");
        return IBV_WC_MW_BIND_ERR;
    }
    window->key = request->window_key;
    window->queue_pair = pair->object.handle;
    window->range = request->parts[0];
    return IBV_WC_SUCCESS;
}

/* False if the program is gone, which the kernel shows as the end of the file. */
static bool copy(const struct queue_pair *pair, bool outward, char *bytes, uint64_t address,
                 size_t size)
{
    int memory = pair->object.session->process->memory;

    while (size) {
        ssize_t moved = outward ? pwrite(memory, bytes, size, (off_t)address)
                                : pread(memory, bytes, size, (off_t)address);

        if (moved < 0)
            blame(&pair->object, "registered memory was unmapped");
        if (moved <= 0)
            return false;
        bytes += moved;
        address += moved;
        size -= moved;
    }
    return true;
}

static char *buffer_of(size_t size)
{
    static char *buffer;
    static size_t room;

    if (size >= room) {
        free(buffer);
        room = 2 * size + 1;
        buffer = allocate(room);
    }
    return buffer;
}

/* Returns NULL if the bytes cannot be had. */
static char *gather(const struct queue_pair *pair, const struct send_request *request)
{
    char *bytes = buffer_of(request->length);
    uint64_t digest = 0;
    size_t size = 0;

    if (request->flags & IBV_SEND_INLINE)
        return memcpy(bytes, request->parts, request->length);
    for (int i = 0; i < request->part_count; size += request->parts[i++].length) {
        struct ibv_sge part = request->parts[i];
        uint64_t address = translate(pair->pd, part, 0);

        if (!address) {
            blame(&pair->object, "a wrong local key or bound");
            return NULL;
        }
        if (!copy(pair, false, bytes + size, address, part.length))
            return NULL;
        digest = digest_add(digest, bytes + size, part.length);
    }
    if (digest != request->digest)
        blame(&pair->object, "a buffer changed before its completion");
    return bytes;
}

static enum ibv_wc_status refuse(struct queue_pair *to, enum ibv_event_type event,
                                 enum ibv_wc_status status)
{
    event_raise(&to->object, event);
    engine_fail(to);
    return status;
}

static bool port_passes(const struct port *port, uint32_t packet)
{
    return !port->packet_max || packet <= port->packet_max;
}

/* Both ends count packets alike, so their first numbers decide whether they ever agree. */
static enum ibv_wc_status check_agreement(struct queue_pair *from, struct queue_pair *to,
                                          uint32_t length)
{
    enum ibv_mtu mtu = from->attributes.path_mtu;

    if (from->attributes.sq_psn != to->attributes.rq_psn) {
        blame(&from->object, "the peer expects another sequence number");
        return IBV_WC_RETRY_EXC_ERR;
    }
    if (!port_passes(from->port, MIN(length, 128U << mtu)) ||
        !port_passes(to->port, MIN(length, 128U << mtu)))
        return IBV_WC_RETRY_EXC_ERR;
    if (mtu == to->attributes.path_mtu)
        return IBV_WC_SUCCESS;
    blame(&from->object, "the peer has another path MTU");
    return length > 128U << MIN(mtu, to->attributes.path_mtu)
               ? refuse(to, IBV_EVENT_QP_REQ_ERR, IBV_WC_REM_INV_REQ_ERR)
               : IBV_WC_SUCCESS;
}

static enum ibv_wc_status place_write(struct queue_pair *from, struct queue_pair *to,
                                      const struct send_request *request, char *bytes)
{
    uint64_t address = translate_remote(to, request);

    if (!(to->attributes.qp_access_flags & IBV_ACCESS_REMOTE_WRITE)) {
        blame(&from->object, "the peer's queue pair allows no writes");
        return refuse(to, IBV_EVENT_QP_REQ_ERR, IBV_WC_REM_INV_REQ_ERR);
    }
    if (request->length && !address) { /* the key of an empty write is not looked at */
        blame(&from->object, "a wrong remote key or bound");
        return refuse(to, IBV_EVENT_QP_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR);
    }
    return copy(to, true, bytes, address, request->length) ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
}

static enum ibv_wc_status place_message(struct queue_pair *from, struct queue_pair *to,
                                        const struct receive_request *receive, char *bytes,
                                        uint32_t size)
{
    uint64_t address = translate(to->receive_pd, receive->part, IBV_ACCESS_LOCAL_WRITE);
    bool too_long = size > receive->part.length;

    if (!size || (address && !too_long))
        return copy(to, true, bytes, address, size) ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
    if (too_long)
        blame(&from->object, "a message is longer than its receive");
    else
        blame(&to->object, "a wrong local key or bound");
    to->receives->taken++;
    complete(to, true,
             (struct ibv_wc){.wr_id = receive->id,
                             .status = too_long ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR});
    engine_fail(to);
    return IBV_WC_REM_INV_REQ_ERR;
}

/* Relaxed ordering allows this. Whatever is wrong with the request shows at its delivery. */
void transfer_last_part(struct queue_pair *from, const struct send_request *request)
{
    struct queue_pair *to = request->opcode <= IBV_WR_RDMA_WRITE_WITH_IMM ? path_peer(from) : NULL;
    uint64_t address = to && request->length ? translate_remote(to, request) : 0;
    char *bytes = address && transfer_can_repeat(from, request) ? gather(from, request) : NULL;
    uint32_t half = request->length / 2;

    if (bytes && to->attributes.qp_access_flags && !check_agreement(from, to, request->length))
        copy(to, true, bytes + half, address + half, request->length - half);
}

bool transfer_can_repeat(const struct queue_pair *from, const struct send_request *request)
{
    for (int i = 0; i < request->part_count; i++) {
        if (!translate(from->pd, request->parts[i], 0)) {
            blame(&from->object, "a wrong local key or bound");
            return false;
        }
    }
    return true;
}

static void apply_fault(const struct send_request *request, char *bytes)
{
    enum { PAST_ANY_MTU = 4200 };
    enum fault fault = fabric.arena->fault;

    if (request->length && ((fault == FAULT_INLINE && request->flags & IBV_SEND_INLINE) ||
                            (fault == FAULT_PARTS && request->part_count > 1) ||
                            (fault == FAULT_LARGE && request->length > PAST_ANY_MTU)))
        bytes[request->length - 1] ^= 4;
}

enum ibv_wc_status transfer(struct queue_pair *from, const struct send_request *request)
{
    if (request->opcode == IBV_WR_BIND_MW)
        return bind_window(from, request);

    struct queue_pair *to = path_peer(from);
    bool is_write = request->opcode <= IBV_WR_RDMA_WRITE_WITH_IMM;
    bool has_immediate =
        request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM || request->opcode == IBV_WR_SEND_WITH_IMM;
    bool uses_receive = request->opcode != IBV_WR_RDMA_WRITE;
    enum ibv_wc_status status =
        to ? check_agreement(from, to, request->length) : IBV_WC_RETRY_EXC_ERR;

    if (status)
        return status;
    if (uses_receive && to->receives->taken == to->receives->posted) {
        counters_of(&to->object)->rnr_events++;
        counters_of(&from->object)->rnr_waits++;
        return IBV_WC_RNR_RETRY_EXC_ERR;
    }

    char *bytes = gather(from, request);
    if (!bytes)
        return IBV_WC_LOC_PROT_ERR;
    apply_fault(request, bytes);

    uint32_t immediate = fabric.arena->fault == FAULT_IMMEDIATE
                             ? __builtin_bswap32(request->immediate)
                             : request->immediate;
    const struct receive_request *receive =
        &to->receives->entries[to->receives->taken % to->receives->size];
    status = is_write ? place_write(from, to, request, bytes)
                      : place_message(from, to, receive, bytes, request->length);
    if (status)
        return status;
    from->object.session->process->counters->bytes_sent += request->length;
    from->port->bytes_sent += request->length;
    if (uses_receive) {
        to->receives->taken++;
        if (to->shared && to->receives->posted - to->receives->taken < to->shared->limit) {
            to->shared->limit = 0;
            event_raise(&to->shared->object, IBV_EVENT_SRQ_LIMIT_REACHED);
        }
        complete(to, true,
                 (struct ibv_wc){.wr_id = receive->id,
                                 .opcode = is_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
                                 .byte_len = request->length,
                                 .imm_data = has_immediate ? immediate : 0,
                                 .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0});
    }
    return IBV_WC_SUCCESS;
}
