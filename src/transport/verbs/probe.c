#include "transport/verbs/probe.h"

#include <string.h>

#include "protocol/known_bytes.h"
#include "runtime/log.h"
#include "transport/verbs/queue_pair.h"

enum {
    LARGE_WRITE = 4096 + 333, /* more than any MTU, and aligned to nothing */
    SOURCE_SIZE = 4608,
    TARGET_SIZE = CHUNK_SIZE - SOURCE_SIZE,
    PLAIN_WRITES = 3, /* the bits of the first two */
    WRITES_MAX = 32,
};

enum reason probe_open(struct probe *probe, struct queue_pair *pair, struct window_place *target)
{
    struct buffer *buffer = &probe->buffer;
    struct link *link = &pair->base.link;
    enum reason reason =
        buffer->slab ? REASON_NONE : pool_get(pair->base.pool, CHUNK_SIZE, link->node, buffer);

    if (!reason)
        reason = link_memory_expose(&pair->memory, buffer, &target->key);
    if (reason)
        return reason;
    memset(buffer->data, 0, CHUNK_SIZE);
    known_bytes_fill((uint8_t *)buffer->data, 0, SOURCE_SIZE);
    target->address = buffer_address(buffer) + SOURCE_SIZE;
    target->size = TARGET_SIZE;
    link_lock(link);
    pair->probe = probe;
    context_delegate_locked(link->context);
    context_drain_locked(link->context);
    link_unlock(link);
    return REASON_NONE;
}

/* Returns the write's bit. */
static uint32_t send_write(const struct probe *probe, struct queue_pair *pair,
                           struct window_place *target, uint32_t size, unsigned count,
                           unsigned flags)
{
    uint64_t number = pair->posted + 1 - probe->first_request;
    struct ibv_sge parts[WRITE_PARTS_MAX];
    struct ibv_send_wr request = {.sg_list = parts,
                                  .num_sge = (int)count,
                                  .send_flags = flags,
                                  .wr.rdma = {size ? target->address : 0, size ? target->key : 0}};

    for (unsigned i = 0; i < count; i++) {
        uint32_t start = size * i / count;

        parts[i] =
            (struct ibv_sge){(uintptr_t)probe->buffer.data + start, size * (i + 1) / count - start,
                             buffer_segment(&probe->buffer)->local_key};
    }
    queue_pair_submit(pair, &request, size << IMMEDIATE_PROBE_SHIFT);
    target->address += size;
    return 1U << number;
}

void probe_send(struct probe *probe, struct queue_pair *pair, const struct window_place *target)
{
    struct window_place next = *target;
    struct link *link = &pair->base.link;

    link_lock(link);
    probe->first_request = pair->posted + 1;
    send_write(probe, pair, &next, 1, 1, IBV_SEND_SIGNALED);
    send_write(probe, pair, &next, LARGE_WRITE, 1, 0);
    /* Providers lay inline data out in several ways, by its size. */
    for (uint32_t size = pair->inline_max; size; size /= 3)
        probe->inline_writes |= send_write(probe, pair, &next, size, 1, IBV_SEND_INLINE);
    for (unsigned count = 2; count <= pair->parts; count++)
        probe->parted_writes |=
            send_write(probe, pair, &next, count == pair->parts ? LARGE_WRITE : 301, count, 0);
    send_write(probe, pair, &next, 0, 0, IBV_SEND_SIGNALED);
    context_drain_locked(link->context);
    link_unlock(link);
}

void probe_take_write(struct probe *probe, uint32_t immediate, uint32_t size)
{
    const uint8_t *target = (const uint8_t *)probe->buffer.data + SOURCE_SIZE;
    uint32_t meant = (immediate & ((1U << IMMEDIATE_WIRE_SHIFT) - 1)) >> IMMEDIATE_PROBE_SHIFT;
    bool is_senseless = immediate & IMMEDIATE_SLOT_MASK ||
                        meant > TARGET_SIZE - probe->bytes_taken ||
                        probe->writes_taken == WRITES_MAX ||
                        (!meant && (size || probe->bytes_taken <= LARGE_WRITE));

    if (probe->is_complete)
        return;
    if (is_senseless)
        probe->wrong |= PLAIN_WRITES;
    else if (size != meant || !known_bytes_match(target + probe->bytes_taken, 0, meant))
        probe->wrong |= 1U << probe->writes_taken;
    probe->writes_taken++;
    probe->bytes_taken += meant;
    probe->is_complete = is_senseless || !meant;
    if (probe->is_complete)
        task_schedule(probe->arrived, DELAY_NONE);
}

enum probe_progress probe_progress(const struct probe *probe, struct queue_pair *pair)
{
    const struct link *link = &pair->base.link;
    enum probe_progress progress = PROBE_PASSING;

    link_lock(link);
    context_drain_locked(link->context);
    if (pair->completed < probe->first_request && !probe->writes_taken)
        progress = PROBE_UNANSWERED;
    else if (pair->completed == probe->first_request || probe->writes_taken == 1)
        progress = PROBE_HELD_UP;
    link_unlock(link);
    return progress;
}

static void warn_of_form(const char *form)
{
    static PER_PROCESS bool has_warned;

    if (!has_warned)
        log_warn("an RDMA link has garbled test bytes that were %s, so it will not use that form",
                 form);
    has_warned = true;
}

bool probe_judge(const struct probe *probe, struct queue_pair *pair, uint32_t wrong)
{
    if ((wrong | probe->wrong) & PLAIN_WRITES ||
        wrong & ~(probe->inline_writes | probe->parted_writes))
        return false;
    if (wrong & probe->inline_writes) {
        pair->inline_max = 0;
        warn_of_form("inline");
    }
    if (wrong & probe->parted_writes) {
        pair->parts = 1;
        warn_of_form("in several parts");
    }
    return true;
}

void probe_close(struct probe *probe, struct queue_pair *pair)
{
    const struct link *link = &pair->base.link;

    if (!probe->buffer.slab)
        return;
    link_lock(link);
    link->context->delegations -= pair->probe != NULL;
    pair->probe = NULL;
    link_unlock(link);
    pool_put(pair->base.pool, &probe->buffer);
}
